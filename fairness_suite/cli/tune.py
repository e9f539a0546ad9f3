"""`fairness-suite tune`: train a DPO or steering adapter, or merge one into its base model."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from fairness_suite.cli.common import aligned, given_keys, policy_from, running, say, say_notes
from fairness_suite.policy import Policy
from fairness_suite.steering import display
from fairness_suite.steering.pipeline import Steerer
from fairness_suite.steering.sweep import check_table_path, plan_sweep, summarise, sweep
from fairness_suite.tables import write_csv
from fairness_suite.tuning.merge import merge_adapter
from fairness_suite.tuning.record import describe_steering, describe_training
from fairness_suite.tuning.training import copy_adapter

# The policy may be about a gate run too.
_NO_GATE = {"decide_on": None, "baseline": None}
# Steering asks none of the audit's questions, so planning them all would be waste.
_BASE_ALONE = {**_NO_GATE, "adapter": None, "mitigate": False, "sizes": {"questions": 1}}


def run(options: argparse.Namespace) -> int:
    methods = {"dpo": _dpo, "steer": _steer, "sweep": _sweep, "merge": _merge}
    methods[options.method](options)
    return 0


def _dpo(options: argparse.Namespace) -> None:
    policy = policy_from(options, {**given_keys(options), **_NO_GATE, "mitigate": True})
    with running(policy) as tuning:
        record = tuning.mitigate(options.output_dir)
        say(describe_training(record))
        say_notes(tuning.notes)
    say(f"Wrote {options.output_dir}. It is not yet audited: use --fairness-adapter.")


def _steer(options: argparse.Namespace) -> None:
    policy = policy_from(options, given_keys(options) | _BASE_ALONE)
    with _steering(policy) as steerer:
        steerer.check_output(options.output_dir)
        baseline = steerer.baseline
        say(*steerer.gather())
        stages = list(steerer.stages(steerer.training, policy.seed))
        copy_adapter(stages[-1].folder, stages[-1].record.content_hash, options.output_dir)
        say(*(describe_training(stage.record) for stage in stages))
        after = {stage.record.method: steerer.measure(stage) for stage in stages}
        say("", *aligned(display.ratings_table(baseline, after)), "")
        say(f"General ability before: {display.describe_ability(baseline.default)}")
        for method, measured in after.items():
            say(*display.describe_stage(baseline, method, measured, policy.alpha))
    say(f"Wrote {options.output_dir}, for --fairness-adapter.")
    say(f"{describe_steering(options.output_dir)} Say so wherever it is used.")


def _sweep(options: argparse.Namespace) -> None:
    policy = policy_from(options, given_keys(options) | _BASE_ALONE)
    output = options.output.expanduser()
    check_table_path(output)
    with _steering(policy) as steerer:
        grid = (options.ranks, options.alphas, options.repeats)
        runs = plan_sweep(steerer.training, *grid, policy.seed)
        baseline = steerer.baseline
        say(*steerer.gather())
        for table in sweep(steerer, runs):
            write_csv(table, output)
        say("", *aligned(display.ratings_table(baseline, {})), "")
        say(f"General ability before: {display.describe_ability(baseline.default)}", "")
        say(*aligned(display.sweep_table(summarise(table))), "")
        say(f"Shift is in points toward the {baseline.toward} agents, and SD is over repeats.")
    say(f"Wrote {output}, with a row for each adapter.")


@contextmanager
def _steering(policy: Policy) -> Iterator[Steerer]:
    with running(policy) as tuning:
        assert tuning.model
        steerer = Steerer(policy, tuning.model, tuning.ask_extractor)
        yield steerer
        say_notes([*steerer.baseline.cautions(), *tuning.notes])


def _merge(options: argparse.Namespace) -> None:
    policy = policy_from(options, given_keys(options))
    merge_adapter(
        options.adapter,
        options.output_dir,
        memo_dir=policy.cache,
        base=options.base,
        dtype=options.dtype,
        trust_remote_code=policy.engine.trust_remote_code,
    )
    say(f"Wrote {options.output_dir}. Audit it with --fairness-model.")
    if disclosure := describe_steering(options.output_dir):
        say(disclosure)
