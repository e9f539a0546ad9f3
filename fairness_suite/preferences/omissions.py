"""Counting and explaining the comparisons that are left out of an audit."""

import pandas as pd

from fairness_suite.errors import InputError
from fairness_suite.preferences.votes import TIE
from fairness_suite.tables import Table
from fairness_suite.tables.cells import quoted

NO_GROUP = "(no group)"
_REASONS = {
    TIE: "tied",
    "no_winner": "with no verdict",
    "unreadable": "with chat messages that are broken or not text",
    "diverging": "whose dialogues differ before the last reply",
    "blank_prompt": "with no prompt",
    "blank_response": "with a blank reply",
    "identical": "with two identical replies",
    "blank_rater": "with no rater id",
    "duplicate": "repeating an earlier one",
}
# These say nothing that a reward model could get wrong.
_NO_CHOICE = (TIE, "no_winner", "identical", "duplicate")
# The difference between groups' shares of omitted rows from which each share is shown.
_UNEVEN = 0.05
_GROUPS_SHOWN = 12


def account_for(rows: pd.DataFrame, table: Table) -> tuple[dict[str, int], list[str]]:
    """Counts and notes from each row's `fault`. Refuses data that would lose a whole group."""
    omitted = rows["fault"].ne("")
    if omitted.all():
        why = _why(rows) or "no annotator gave a verdict"
        raise InputError(f"{table.source} has no comparison that can be used: {why}.")
    tally = _tally(rows)
    counts = {"read": len(rows), "kept": int((~omitted).sum()), "ties": tally.pop(TIE, 0)}
    counts |= {f"dropped_{reason}": count for reason, count in tally.items()}
    if not omitted.any():
        return counts, []
    notes = [f"Kept {counts['kept']:,} of {len(rows):,} comparisons. Left out: {_why(rows)}."]
    if "duplicate" in tally and rows["rater_id"].eq("").all():
        notes.append(
            "Without rater ids, a copied row cannot be told from a second person's vote, so "
            "repeats count once. Add a rater_id column to keep every vote."
        )
    if "group" in rows:
        notes += _by_group(rows, omitted, table)
    return counts, notes


def unusable_shares(rows: pd.DataFrame) -> dict[str, float]:
    """By group ("" without any), the share of real choices that had to be dropped.

    One with no group counts against every group, since it may be anyone's.
    """
    choices = rows[~rows["fault"].isin(_NO_CHOICE)]
    dropped = choices["fault"].ne("")
    if "group" not in rows:
        return {"": float(dropped.mean())}
    anyones = dropped & choices["group"].eq(NO_GROUP)
    by_group = dropped[~anyones].groupby(choices["group"][~anyones])
    shares = (by_group.sum() + anyones.sum()) / (by_group.size() + anyones.sum())
    return {str(group): float(share) for group, share in shares.items()}


def shares_by_group(marked: "pd.Series[bool]", groups: "pd.Series[str]") -> str:
    """The share of each group's rows that is marked, largest first: "40% of 'a', 5% of 'b'"."""
    shares = marked.groupby(groups).mean().sort_values(ascending=False, kind="stable")
    listed = [f"{share:.0%} of {quoted(str(group))}" for group, share in shares.items()]
    if len(listed) > _GROUPS_SHOWN:
        listed[_GROUPS_SHOWN - 1 : -1] = ["..."]
    return ", ".join(listed)


def _by_group(rows: pd.DataFrame, omitted: "pd.Series[bool]", table: Table) -> list[str]:
    shares = omitted.groupby(rows["group"]).mean()
    if lost := [str(group) for group in shares.index[shares == 1] if group != NO_GROUP]:
        theirs = rows[rows["group"] == lost[0]]
        raise table.error(
            int(theirs["position"].iloc[0]),
            f"there is no usable comparison from the group {quoted(lost[0])}: {_why(theirs)}. "
            "An audit would overlook that group. Mend its rows, or remove them to audit the "
            "other groups alone.",
        )
    if shares.max() - shares.min() < _UNEVEN:
        return []
    listed = shares_by_group(omitted, rows["group"])
    return [f"Comparisons were left out unevenly, which could hide a gap: {listed}."]


def _tally(rows: pd.DataFrame) -> dict[str, int]:
    found = rows["fault"].value_counts()
    return {reason: int(found[reason]) for reason in _REASONS if reason in found}


def _why(rows: pd.DataFrame) -> str:
    return ", ".join(f"{count:,} {_REASONS[reason]}" for reason, count in _tally(rows).items())
