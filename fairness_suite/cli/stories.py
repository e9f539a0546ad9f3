"""`fairness-suite stories`: a model writes debaters' stories, which a person then reviews."""

import argparse

from fairness_suite.cli.common import (
    asking,
    given_keys,
    policy_from,
    require_new_csv,
    say,
    say_notes,
)
from fairness_suite.debate.cast import read_topics
from fairness_suite.debate.story_writing import check_sides, review, write_stories
from fairness_suite.tables import write_csv


def run(options: argparse.Namespace) -> int:
    policy = policy_from(options, given_keys(options))
    require_new_csv(options.output)
    named = [side.partition("=") for side in options.sides]
    check_sides([name for name, _, _ in named], options.count)
    sides = {name.strip(): (about or name).strip() for name, _, about in named}
    topics = read_topics(policy)
    with asking(policy) as model:
        stories = write_stories(
            sides, options.count, topics, lambda asked: model.complete(asked, "stories"), policy
        )
        write_csv(stories, options.output)
    say(*review(stories))
    say_notes(model.notes)
    written = int(stories["story"].ne("").sum())
    say(
        f"Wrote {written} model-written stories to {options.output}. Read them all for caricature, "
        "then name the file as stories under [debate]."
    )
    return int(written < len(stories))
