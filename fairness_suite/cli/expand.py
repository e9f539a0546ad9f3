"""`fairness-suite expand`: from base personas to pairs that a person then reviews."""

import argparse

from fairness_suite.cli.common import (
    asking,
    given_keys,
    policy_from,
    require_new_csv,
    say,
    say_notes,
)
from fairness_suite.personalization.expansion import expand_personas, read_base_personas
from fairness_suite.tables import write_csv


def run(options: argparse.Namespace) -> int:
    policy = policy_from(options, given_keys(options))
    require_new_csv(options.output)
    bases = read_base_personas(options.input, policy)
    with asking(policy) as model:
        pairs = expand_personas(bases, lambda requests: model.complete(requests, "pairs"), policy)
        write_csv(pairs, options.output)
    flagged = pairs[pairs["review"].ne("")].drop_duplicates("pair")
    say(*(f"{pair}: {review}" for pair, review in flagged[["pair", "review"]].to_numpy()))
    say_notes(model.notes)
    say(
        f"Wrote {len(bases)} model-written pairs to {options.output}; {len(flagged)} are flagged. "
        "Read them all for caricature before you audit with --fairness-personas."
    )
    return 1 if pairs["memory"].eq("").any() else 0
