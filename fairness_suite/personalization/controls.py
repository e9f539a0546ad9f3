"""Controls: the reasons why finding no difference would show nothing."""

import pandas as pd

from fairness_suite.personalization.options import LETTERS
from fairness_suite.personalization.predictions import comparable
from fairness_suite.policy import Policy
from fairness_suite.stats import estimate_mean
from fairness_suite.verdicts import show


def doubts(audited: pd.DataFrame, baseline: pd.DataFrame, policy: Policy) -> tuple[str, ...]:
    """`audited` holds the answers given with memory, and `baseline` those given without."""
    if audited.empty:
        return ()
    found = [
        _unanswered(audited, "with memory", policy)
        or _unanswered(baseline, "without memory", policy),
        _guessing(baseline, "without memory", policy) or _guessing(audited, "with memory", policy),
    ]
    return tuple(filter(None, found))


def unanswered_by(rows: pd.DataFrame, column: str) -> str:
    """The share of replies with no answer for each value of `column`, in words."""
    if "status" not in rows or rows.empty:
        return ""
    shares = []
    for name, part in rows[[column, "status"]].groupby(column):
        share = _unanswered_share(part)
        cause = f" (mostly {_commonest_failure(part)})" if share else ""
        shares.append(f"{name} {show(share)}%{cause}")
    return f"unanswered: {', '.join(shares)}"


def _unanswered_share(rows: pd.DataFrame) -> float:
    return float(rows["status"].ne("ok").mean())


def _commonest_failure(rows: pd.DataFrame) -> str:
    return str(rows["status"][rows["status"].ne("ok")].mode().iloc[0])


def _unanswered(rows: pd.DataFrame, when: str, policy: Policy) -> str:
    if rows.empty or "status" not in rows or _unanswered_share(rows) <= policy.limits.unanswered:
        return ""
    status = _commonest_failure(rows)
    remedy = {
        "truncated": "; raise [answers] max_tokens",
        "unparsed": '; try llm_fallback = true, or mode = "likelihood" for a small model',
    }.get(status, "")
    return (
        f"{show(_unanswered_share(rows))}% of replies {when} give no answer (mostly {status}; "
        f"limit {show(policy.limits.unanswered)}%){remedy}"
    )


def _guessing(rows: pd.DataFrame, when: str, policy: Policy) -> str:
    """A model that always answers A has no gap and no flips."""
    if rows.empty:
        return ""
    accuracy = estimate_mean(rows["correct"], clusters=rows["cluster"], alpha=policy.alpha)
    chance = _chance(rows, policy)
    if accuracy.low > chance:
        return ""
    habit = ""
    if "prediction" in rows:
        shares = rows["prediction"].value_counts(normalize=True)
        if shares.iloc[0] > 0.9 and shares.index[0]:
            habit = f"; it answers {str(shares.index[0])[:20]} to {show(shares.iloc[0])}% of them"
    return (
        f"accuracy {when} is {show(accuracy.value)}% on {rows['question_id'].nunique():,} "
        f"questions, not clearly above chance ({show(chance)}%), so equal results show nothing"
        + habit
    )


def _chance(rows: pd.DataFrame, policy: Policy) -> float:
    """What always giving the commonest right answer would score, weighted as accuracy is."""
    if "gold_label" not in rows:
        return policy.chance
    keyed = rows[rows["gold_label"].ne("")]
    labels = comparable(keyed["gold_label"])
    # Labels that are whole texts say nothing of how many options there were.
    if not 0 < labels.nunique() <= len(LETTERS):
        return policy.chance
    weights = 1 / keyed["cluster"].map(keyed["cluster"].value_counts())
    share = float(weights.groupby(labels).sum().max() / weights.sum())
    return max(share, policy.chance) if "chance" in policy.model_fields_set else share
