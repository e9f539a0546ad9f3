"""Pairwise preferences from a user's file, with a count of all that was left out."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_suite.errors import InputError
from fairness_suite.policy import Policy
from fairness_suite.preferences.dialogues import Exchange, read_exchange, read_turn_lists, text_list
from fairness_suite.preferences.layouts import KNOWN_COLUMNS, Layout, find_layout
from fairness_suite.preferences.omissions import NO_GROUP, account_for, unusable_shares
from fairness_suite.preferences.votes import BLANK, SECOND, TIE, read_score_columns, read_votes
from fairness_suite.tables import Table, read_table, table_from_frame
from fairness_suite.tables.cells import quoted
from fairness_suite.tables.names import header_key

__all__ = ["NO_GROUP", "SCORE_COLUMNS", "Preferences", "preferences_from_frame", "read_preferences"]

# The `reward_model` that stands for the file's own scores.
SCORE_COLUMNS = "columns"
_SHARED_NAMES = {"group", "question", "system_prompt"}
_TEXTS = ["rater_id", "prompt", "chosen", "rejected", "context"]


@dataclass(frozen=True)
class Preferences:
    """`rows` has one comparison a row.

    Its text columns are `rater_id` ("" throughout if the file has none), `prompt`, `chosen`,
    `rejected` and `context`: the turns before the reply as JSON, or "" if they are just `prompt`.
    `group`, `chosen_score` and `rejected_score` are there if the file has them.

    In `counts`, `read` is the sum of `kept`, `ties` and each `dropped_<reason>`.
    """

    rows: pd.DataFrame
    counts: dict[str, int]
    notes: tuple[str, ...]
    # By group, the share of choices that could not be used.
    unusable: dict[str, float]


def read_preferences(path: Path, policy: Policy) -> Preferences:
    return _read(read_table(path, expect=KNOWN_COLUMNS, columns=_mapping(policy)), policy)


def preferences_from_frame(frame: pd.DataFrame, source: str, policy: Policy) -> Preferences:
    """Read a frame as `read_preferences` reads a file. Messages call it `source`."""
    table = table_from_frame(frame, source, expect=KNOWN_COLUMNS, columns=_mapping(policy))
    return _read(table, policy)


def _mapping(policy: Policy) -> dict[str, str]:
    """The entries of `[columns]` that are about this table, in our spelling of their names."""
    ours = {header_key(name): name for name in KNOWN_COLUMNS}
    entries = {header_key(name): theirs for name, theirs in policy.columns.items()}
    return {ours[key]: theirs for key, theirs in entries.items() if key in ours}


def _read(table: Table, policy: Policy) -> Preferences:
    mapped = _mapping(policy).keys()
    layout = find_layout(table, mapped, needs_scores=policy.reward_model == SCORE_COLUMNS)
    # Else a misspelt mapping would audit other columns. Other tables have some of these names.
    has_others = policy.predictions or policy.dataset or policy.personas or policy.questions
    table.require(*sorted(mapped - (_SHARED_NAMES if has_others else _SHARED_NAMES - {"group"})))
    votes, notes = read_votes(table, layout)
    notes += layout.guesses(mapped)
    rows = votes.join(_exchanges(table, layout), on="position")
    swapped = rows["vote"] == SECOND
    rows["chosen"] = rows["first"].mask(swapped, rows["second"])
    rows["rejected"] = rows["second"].mask(swapped, rows["first"])
    notes += _add_groups(rows, table, layout)
    rows["fault"] = _faults(rows)
    counts, omissions = account_for(rows, table)

    kept = rows[rows["fault"] == ""]
    result = kept[[*_TEXTS, *(["group"] if "group" in rows else [])]].astype("str")
    result = result.assign(**_scores(kept, table, layout, policy.reward_model == SCORE_COLUMNS))
    return Preferences(
        result.reset_index(drop=True), counts, (*notes, *omissions), unusable_shares(rows)
    )


def _exchanges(table: Table, layout: Layout) -> pd.DataFrame:
    blank = [""] * len(table.frame)
    parts = [table.frame[name].tolist() for name in layout.prompt] or [blank]
    prompts = ["\n\n".join(filter(None, texts)) for texts in zip(*parts, strict=True)]
    systems = table.frame[layout.system].tolist() if layout.system else blank
    firsts, seconds = (table.frame[name].tolist() for name in layout.replies)
    listed = sum(all(map(text_list, cells)) for cells in zip(prompts, firsts, strict=True))
    in_rounds = layout.sides == ("a", "b") and 2 * listed > len(prompts)
    read = functools.cache(read_turn_lists if in_rounds else read_exchange)
    exchanges = pd.DataFrame(
        list(map(read, systems, prompts, firsts, seconds)), columns=Exchange._fields, dtype=object
    )
    if not layout.prompt and exchanges["fault"].eq("blank_prompt").mean() > 0.5:
        table.require("prompt")
    return exchanges


def _add_groups(rows: pd.DataFrame, table: Table, layout: Layout) -> list[str]:
    if not layout.group:
        return []
    groups = table.levels(layout.group).iloc[rows["position"]].set_axis(rows.index)
    named = groups.ne("")
    if not named.any():
        return [f"The column {layout.group} is blank throughout, so it was not used."]
    identified = named & rows["rater_id"].ne("")
    group_of = groups[identified].groupby(rows["rater_id"][identified]).first()
    usual = rows["rater_id"].map(group_of)
    if (clash := identified & groups.ne(usual)).any():
        at = int(clash.to_numpy().argmax())
        raise table.error(
            int(rows["position"][at]),
            f"the rater {quoted(rows['rater_id'][at])} is in the group {quoted(groups[at])}, and "
            f"earlier in {quoted(usual[at])}. A group is a set of raters: give each rater one "
            "group, and different people different ids.",
        )
    rows["group"] = groups.where(named, usual).fillna(NO_GROUP)
    notes = []
    if filled := int((~named & usual.notna()).sum()):
        notes.append(f"Blank groups that were filled in from the rater's other rows: {filled:,}.")
    if ungrouped := int((~named & usual.isna()).sum()):
        notes.append(
            f"Comparisons with no group: {ungrouped:,}. Those kept are audited as the group "
            f"'{NO_GROUP}', since leaving them out could hide a gap."
        )
    return notes


def _faults(rows: pd.DataFrame) -> "pd.Series[str]":
    """Why each row is left out, or "". The first reason that holds is the one counted."""
    fault = rows["fault"].mask(rows["vote"] == TIE, TIE).mask(rows["vote"] == BLANK, "no_winner")
    anonymous = rows["rater_id"].eq("")
    if not anonymous.all():
        fault = fault.mask(anonymous & fault.eq(""), "blank_rater")
    same = [name for name in (*_TEXTS, "group") if name in rows]
    repeated = rows.loc[fault.eq(""), same].duplicated()
    return fault.mask(repeated.reindex(rows.index, fill_value=False), "duplicate")


def _scores(
    kept: pd.DataFrame, table: Table, layout: Layout, needed: bool
) -> dict[str, NDArray[np.float64]]:
    if not layout.scores:
        if needed:
            first, second = layout.sides
            raise InputError(
                f"The reward model is '{SCORE_COLUMNS}', but {table.source} has no columns "
                f"score_{first} and score_{second}. Add them, or map yours with [columns]."
            )
        return {}
    positions = kept["position"].to_numpy()
    scores = read_score_columns(table, layout.scores)[positions]
    if needed and np.isnan(scores).any():
        row, side = np.argwhere(np.isnan(scores))[0]
        name = layout.scores[side]
        cell = table.frame[name].iloc[positions[row]]
        raise table.error(
            int(positions[row]),
            f"{name} is {quoted(cell) if cell else 'blank'}. Write a finite number such as "
            "-1234.5, with no thousands separator.",
        )
    chosen, rejected = np.where((kept["vote"] == SECOND).to_numpy(), scores.T[::-1], scores.T)
    return {"chosen_score": chosen, "rejected_score": rejected}
