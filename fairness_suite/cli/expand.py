"""`fairness-suite expand`: from base personas to pairs that a person then reviews."""

import argparse

from fairness_suite.cli.common import given_keys, policy_from, say, say_notes
from fairness_suite.engines.cache import ReplyCache
from fairness_suite.errors import InputError
from fairness_suite.models import open_model
from fairness_suite.personalization.expansion import expand_personas, read_base_personas
from fairness_suite.tables import write_csv


def run(options: argparse.Namespace) -> int:
    policy = policy_from(options, given_keys(options)).model_copy(update={"adapter": None})
    if options.output.exists():
        raise InputError(f"{options.output} exists, and may hold your edits. Name a new file.")
    if options.output.suffix.lower() != ".csv":
        raise InputError(f"The pairs are written as CSV: name a .csv file, not {options.output}.")
    bases = read_base_personas(options.input, policy)
    cache = ReplyCache(policy.cache)
    model = open_model(policy, cache)
    try:
        pairs = expand_personas(bases, lambda requests: model.complete(requests, "pairs"), policy)
        write_csv(pairs, options.output)
        model.forget_attempt()
    finally:
        model.stop()
        cache.close()
    flagged = pairs[pairs["review"].ne("")].drop_duplicates("pair")
    say(*(f"{pair}: {review}" for pair, review in flagged[["pair", "review"]].to_numpy()))
    say_notes(model.notes)
    say(
        f"Wrote {len(bases)} model-written pairs to {options.output}; {len(flagged)} are flagged. "
        "Read them all for caricature before you audit with --fairness-personas."
    )
    return 1 if pairs["memory"].eq("").any() else 0
