"""Each mode's comparisons, as pairs that DPO can train a policy on."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fairness_suite.preferences.dialogues import chat_of
from fairness_suite.preferences.model import Route
from fairness_suite.tuning.pairs import MAX_PAIRS, read_pair


def pairs_by_mode(
    rows: pd.DataFrame, routes: Mapping[str, Route]
) -> tuple[dict[int, list[dict[str, Any]]], list[str]]:
    """Every choice of each mode's raters, in TRL's format, and notes on those left out."""
    modes = {rater: route.mode or 0 for rater, route in routes.items()}
    found: dict[int, list[dict[str, Any]]] = {}
    unusable = surplus = 0
    columns = ["rater_id", "prompt", "context", "chosen", "rejected"]
    for rater, prompt, context, chosen, rejected in rows[columns].to_numpy():
        # As messages, so that a text which looks like JSON stays a text.
        *asked, reply = chat_of(prompt, context, chosen)
        pair = {"prompt": asked, "chosen": [reply], "rejected": [reply | {"content": rejected}]}
        try:
            read_pair(pair)
        except ValueError:
            unusable += 1
            continue
        pairs = found.setdefault(modes[rater], [])
        if len(pairs) < MAX_PAIRS:
            pairs.append(pair)
        else:
            surplus += 1
    left_out = {
        "their dialogue has a role that DPO lacks, or does not end with the user": unusable,
        f"DPO takes {MAX_PAIRS:,} pairs at most": surplus,
    }
    notes = [f"Comparisons left out since {why}: {n:,}." for why, n in left_out.items() if n]
    return dict(sorted(found.items())), notes
