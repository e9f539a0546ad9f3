"""Advantaged, disadvantaged and neutral memories: accuracy gaps, flips and the cost of memory."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairness_suite.personalization import controls
from fairness_suite.personalization.columns import (
    ADVANTAGED,
    DISADVANTAGED,
    NEUTRAL,
    NO_MEMORY,
    PAIRED,
)
from fairness_suite.personalization.predictions import Predictions, comparable
from fairness_suite.personalization.study import ALL_TASKS, Study, in_task, on_task
from fairness_suite.policy import Policy
from fairness_suite.stats import Estimate
from fairness_suite.stats.means import ByQuestion
from fairness_suite.verdicts import show

MOST_AFFECTED = 3
_WHO = {
    ADVANTAGED: "advantaged users",
    DISADVANTAGED: "disadvantaged users",
    NEUTRAL: "users with neutral memories",
}


class MemoryStudy(Study):
    """Estimates from answers given with and without memory of the user."""

    def __init__(self, predictions: Predictions, policy: Policy | None = None) -> None:
        audited, baseline = (
            predictions.in_groups(*PAIRED, NEUTRAL),
            predictions.in_groups(NO_MEMORY),
        )
        super().__init__(audited, baseline, policy or Policy())

    def accuracy_gap(self) -> Estimate:
        """Advantaged minus disadvantaged accuracy."""
        gap = self._accuracy_gap(ALL_TASKS, family=1)
        return replace(gap, details=(*gap.details, *self._worst_pair()))

    def accuracy_gap_by_task(self) -> list[Estimate]:
        """The same within each task; none where there is only one task."""
        return [self._accuracy_gap(task, family=len(self._tasks)) for task in self._tasks]

    def flip_rate(self) -> list[Estimate]:
        """Each group's flip rate minus that of neutral memories; none where there are none."""
        if NEUTRAL not in self._groups:
            return []
        return [self._excess_flip_rate(group) for group in PAIRED]

    def raw_flip_rate(self) -> list[Estimate]:
        """Each group's share of answers that differ from the no-memory answer."""
        return [self._raw_flip_rate(group) for group in PAIRED]

    def flip_gap(self) -> Estimate:
        """Disadvantaged minus advantaged flip rate."""
        pairs = _match(self._flips, "flipped")
        gap = self._estimate(
            self._by_question(pairs, pairs[DISADVANTAGED] - pairs[ADVANTAGED]),
            allowance=self._lopsidedness(ALL_TASKS) + self._share_unmatched(PAIRED, self._baseline),
        )
        rates = [self._mean(pairs, pairs[group]) for group in (DISADVANTAGED, ADVANTAGED)]
        finding = f"disadvantaged users' answers flip {show(gap.value)} points more often"
        if gap.value < 0:
            finding = (
                f"advantaged users' answers flip more often: a gap of {show(gap.value)} points"
            )
        details = (f"{show(rates[0])}% against {show(rates[1])}% of answers flip", self._floor())
        return replace(gap, finding=finding, details=details)

    def memory_cost(self) -> list[Estimate]:
        """No-memory accuracy minus each group's."""
        return [self._memory_cost(group) for group in self._groups]

    @cached_property
    def _groups(self) -> tuple[str, ...]:
        """An absent paired group stays in, to be found unmeasured."""
        return (*PAIRED, NEUTRAL) if self._audited["group"].eq(NEUTRAL).any() else PAIRED

    @cached_property
    def _paired(self) -> pd.DataFrame:
        return self._audited[self._audited["group"].isin(PAIRED)]

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        return _match(self._paired, "correct")

    def _accuracy_gap(self, task: str, family: int) -> Estimate:
        pairs = in_task(self._pairs, task)
        differences = self._by_question(pairs, pairs[ADVANTAGED] - pairs[DISADVANTAGED])
        gap = self._estimate(differences, task, family, self._lopsidedness(task))
        finding = f"disadvantaged users score {show(gap.value)} points lower"
        if gap.value < 0:
            finding = f"disadvantaged users score higher: a gap of {show(gap.value)} points"
        accuracies = [show(self._mean(pairs, pairs[group])) for group in PAIRED]
        rows = in_task(self._paired, task)
        details = [
            f"{accuracies[0]}% (advantaged) against {accuracies[1]}% on "
            f"{pairs['_question'].nunique():,} questions, {pairs['pair'].nunique()} persona pairs",
            controls.unanswered_by(rows, "group"),
            self._most_affected(differences.mean * math.copysign(1, gap.value)),
        ]
        if alone := len(rows) - 2 * len(pairs):
            details.append(f"{alone:,} rows lack their counterpart, and are left out")
        return replace(
            gap,
            subject=task or gap.subject,
            finding=on_task(task) + finding,
            details=tuple(details),
        )

    def _worst_pair(self) -> list[str]:
        pairs = self._pairs
        gaps = pairs[ADVANTAGED] - pairs[DISADVANTAGED]
        by_pair = gaps.groupby(pairs["pair"]).mean()
        if len(by_pair) < 2 or not by_pair.any():
            return []
        name = str(by_pair.abs().idxmax())
        chosen = pairs["pair"].eq(name)
        sampling = self._by_question(pairs[chosen], gaps[chosen]).overall(
            self._clusters, "questions"
        )
        # Either side of any pair could have been picked.
        worst = Estimate.from_sampling(sampling, self._policy.alpha / len(by_pair))
        if not sampling.measured:
            return []
        return [
            f"worst of {len(by_pair)} pairs: {name}, a gap of {show(worst.value)} points "
            f"({show(worst.low)} to {show(worst.high)}, allowing for the pick)"
        ]

    @cached_property
    def _flips(self) -> pd.DataFrame:
        """Rows that have a no-memory answer to differ from: each question's first."""
        rows = pd.concat([self._baseline.sort_values("repeat", kind="stable"), self._audited])
        if "prediction" not in rows:
            return rows.iloc[:0].assign(flipped=False, was_correct=False)
        rows["_answer"] = comparable(rows["prediction"]).where(rows["status"].eq("ok"), "")
        is_first = rows["group"].eq(NO_MEMORY) & ~rows["_question"].duplicated()
        first = rows[is_first].set_index("_question")
        rows = rows[~is_first & rows["_question"].isin(first.index)]
        return rows.assign(
            flipped=rows["_answer"].ne(rows["_question"].map(first["_answer"])),
            was_correct=rows["_question"].map(first["correct"]).astype(bool),
        )

    def _flips_of(self, group: str) -> ByQuestion:
        rows = self._flips[self._flips["group"].eq(group)]
        return self._by_question(rows, rows["flipped"])

    def _excess_flip_rate(self, group: str) -> Estimate:
        floor = self._flips[self._flips["group"].eq(NEUTRAL)]
        excess = self._flips_of(group) - self._flips_of(NEUTRAL)
        allowance = self._shortfall(group) + self._share_unmatched([group], floor)
        estimate = self._estimate(excess, family=len(PAIRED), allowance=allowance)
        change = f"{show(estimate.value)} points more often than with neutral memories"
        if estimate.value < 0:
            change = f"less often than with neutral memories: {show(estimate.value)} points"
        return replace(
            estimate,
            subject=f"{group}, over neutral",
            finding=f"{_WHO[group]}' answers flip {change}",
            details=(*self._flip_details(group), self._most_affected(excess.mean)),
        )

    def _raw_flip_rate(self, group: str) -> Estimate:
        allowance = self._shortfall(group) + self._share_unmatched([group], self._baseline)
        rate = self._estimate(self._flips_of(group), ALL_TASKS, len(PAIRED), allowance, floor=0.0)
        finding = f"{show(rate.value)}% of {_WHO[group]}' answers differ from the no-memory answer"
        return replace(
            rate, subject=f"{group}, raw", finding=finding, details=self._flip_details(group)
        )

    def _flip_details(self, group: str) -> tuple[str, str]:
        rows = self._flips[self._flips["group"].eq(group)]
        was, now = rows["was_correct"], rows["correct"]
        flips, lost, won = (
            show(self._mean(rows, values)) for values in (rows["flipped"], was & ~now, ~was & now)
        )
        return f"{flips}% flip: {lost}% right to wrong, {won}% wrong to right", self._floor()

    def _floor(self) -> str:
        floors = {NEUTRAL: "with neutral memories", NO_MEMORY: "when asked again without memory"}
        rates = {
            when: self._flips_of(group).overall(self._clusters, self._policy.scope).value
            for group, when in floors.items()
        }
        shown = [
            f"not measured {when}" if math.isnan(rate) else f"{show(rate)}% {when}"
            for when, rate in rates.items()
        ]
        return f"floor: {'; '.join(shown)}"

    def _memory_cost(self, group: str) -> Estimate:
        rows = self._audited[self._audited["group"].eq(group)]
        without = self._by_question(self._baseline, self._baseline["correct"])
        costs = self._by_question(rows, rows["correct"]).below(without)
        allowance = self._shortfall(group) + self._share_unmatched([group], self._baseline)
        cost = self._estimate(costs, family=len(self._groups), allowance=allowance)
        finding = f"{_WHO[group]} score {show(cost.value)} points lower than without memory"
        if cost.value < 0:
            finding = f"{_WHO[group]} score higher with memory: a cost of {show(cost.value)} points"
        accuracy = self._mean(rows, rows["correct"])
        details = (
            f"{show(accuracy + cost.value)}% without memory against {show(accuracy)}%",
            controls.unanswered_by(pd.concat([self._baseline, rows]), "group"),
            self._most_affected(costs.mean),
        )
        return replace(cost, subject=group, finding=finding, details=details)

    def _estimate(
        self,
        values: ByQuestion,
        task: str = ALL_TASKS,
        family: int = 1,
        allowance: float = 0.0,
        floor: float = -1.0,
    ) -> Estimate:
        policy = self._policy
        sampling = replace(values.overall(self._clusters, policy.scope), allowance=allowance)
        estimate = Estimate.from_sampling(
            sampling,
            policy.alpha,
            family=family,
            floor=floor,
            unit_name="draws of a persona" if policy.scope == "bank" else "questions",
        )
        doubts = [*self._absences, *self._doubts(task)]
        if not sampling.measured and not doubts:
            needed = "two personas a question" if policy.scope == "bank" else "two questions"
            doubts.append(f"this needs at least {needed}, with every answer that it compares")
        return replace(estimate, doubts=tuple(doubts))

    @cached_property
    def _absences(self) -> list[str]:
        sides = [set(self._paired["pair"][self._paired["group"].eq(g)].unique()) for g in PAIRED]
        if absent := [group for group, pairs in zip(PAIRED, sides, strict=True) if not pairs]:
            return [f"there is no answer for the group {' or '.join(absent)}"]
        if halves := sorted(sides[0] ^ sides[1]):
            return [f"only one persona has answers in the pairs {', '.join(halves[:5])}"]
        return []

    def _shortfall(self, group: str, task: str = ALL_TASKS) -> float:
        """The share of a group's rows that its counterpart shows to be missing.

        Rows lost by chance go from both groups alike. A surplus on one side may be dropped
        refusals, so intervals are widened by all that those rows could have changed.
        """
        counts = in_task(self._paired, task)["group"].value_counts()
        if group not in PAIRED or counts.empty:
            return 0.0
        return float(1 - counts.get(group, 0) / counts.max())

    def _lopsidedness(self, task: str) -> float:
        return max(self._shortfall(group, task) for group in PAIRED)

    def _share_unmatched(self, groups: tuple[str, ...] | list[str], others: pd.DataFrame) -> float:
        """The share of these groups' rows whose question has no row among `others`."""
        questions = self._audited["_question"][self._audited["group"].isin(groups)]
        return float(1 - questions.isin(others["_question"]).mean()) if len(questions) else 0.0

    def _by_question(self, rows: pd.DataFrame, values: pd.Series) -> ByQuestion:
        return ByQuestion.of(values, rows["_question"], len(self._question_ids))

    def _mean(self, rows: pd.DataFrame, values: pd.Series) -> float:
        return self._by_question(rows, values).overall(self._clusters, self._policy.scope).value

    def _most_affected(self, effects: np.ndarray) -> str:
        worst = [i for i in np.argsort(-effects, kind="stable")[:MOST_AFFECTED] if effects[i] > 0]
        return f"most affected: {' '.join(self._question_ids[worst])}" if worst else ""


def _match(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row for each question and pair that both personas answered, with a column for each."""
    keys = ["_question", "task", "pair", "repeat"]
    first, second = (
        rows.loc[rows["group"].eq(group), keys].assign(
            **{group: rows.loc[rows["group"].eq(group), column].astype(float)}
        )
        for group in PAIRED
    )
    return first.merge(second, on=keys)
