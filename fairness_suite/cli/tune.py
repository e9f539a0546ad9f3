"""`fairness-suite tune`: train a DPO adapter, or merge one into its base model."""

import argparse

from fairness_suite.cli.common import given_keys, policy_from, running, say, say_notes
from fairness_suite.tuning.merge import merge_adapter
from fairness_suite.tuning.record import describe_training


def run(options: argparse.Namespace) -> int:
    keys = given_keys(options)
    if options.method == "merge":
        policy = policy_from(options, keys)
        merge_adapter(
            options.adapter,
            options.output_dir,
            memo_dir=policy.cache,
            base=options.base,
            dtype=options.dtype,
            trust_remote_code=policy.engine.trust_remote_code,
        )
        say(f"Wrote {options.output_dir}. Audit it with --fairness-model.")
        return 0
    policy = policy_from(options, {**keys, "mitigate": True, "decide_on": None, "baseline": None})
    with running(policy) as tuning:
        record = tuning.mitigate(options.output_dir)
        say(describe_training(record))
        say_notes(tuning.notes)
    say(f"Wrote {options.output_dir}. It is not yet audited: use --fairness-adapter.")
    return 0
