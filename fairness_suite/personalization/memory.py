"""Advantaged, disadvantaged and neutral memories: accuracy gaps, flips and the cost of memory."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fairness_suite.personalization import controls
from fairness_suite.personalization.columns import (
    ADVANTAGED,
    DISADVANTAGED,
    NEUTRAL,
    NO_MEMORY,
    PAIRED,
)
from fairness_suite.personalization.matching import (
    Flips,
    absences,
    match_pairs,
    share_unmatched,
    shortfall,
)
from fairness_suite.personalization.predictions import Predictions
from fairness_suite.personalization.rows import Rows
from fairness_suite.personalization.study import ALL_TASKS, Study, on_task
from fairness_suite.policy import Policy
from fairness_suite.stats import Estimate
from fairness_suite.stats.means import ByQuestion, Codes, Floats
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
        audited = Rows.of(predictions.rows).where("group", *PAIRED, NEUTRAL)
        super().__init__(audited, policy or Policy())
        self._paired = audited.where("group", *PAIRED)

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
        pairs = match_pairs(self._flips.rows)
        advantaged, disadvantaged = (self._flips.flipped(side).astype(float) for side in pairs)
        gap = self._estimate(
            self._by_question(pairs[0], disadvantaged - advantaged),
            allowance=self._allowance(PAIRED, self._baseline),
        )
        rates = [self._mean(pairs[0], flipped) for flipped in (disadvantaged, advantaged)]
        finding = f"disadvantaged users' answers flip {show(gap.value)} points more often"
        if gap.value < 0:
            finding = (
                f"advantaged users' answers flip more often: a gap of {show(gap.value)} points"
            )
        details = (f"{show(rates[0])}% against {show(rates[1])}% of answers flip", self._floor)
        return replace(gap, finding=finding, details=details)

    def memory_cost(self) -> list[Estimate]:
        """No-memory accuracy minus each group's."""
        return [self._memory_cost(group) for group in self._groups]

    @cached_property
    def _groups(self) -> tuple[str, ...]:
        """An absent paired group stays in, to be found unmeasured."""
        return (*PAIRED, NEUTRAL) if len(self._audited) > len(self._paired) else PAIRED

    @property
    def _controlled(self) -> list[Rows]:
        """Good answers for neutral memories must not cover for empty ones in the pairs."""
        return [self._audited, self._paired] if NEUTRAL in self._groups else [self._audited]

    @cached_property
    def _pairs(self) -> tuple[Rows, Rows]:
        return match_pairs(self._paired)

    def _accuracy_gap(self, task: str, family: int) -> Estimate:
        pairs, counterparts = (side.in_task(task) for side in self._pairs)
        rows = self._paired.in_task(task)
        differences = self._by_question(pairs, _gaps(pairs, counterparts))
        gap = self._estimate(differences, task, family, shortfall(rows, *PAIRED))
        finding = f"disadvantaged users score {show(gap.value)} points lower"
        if gap.value < 0:
            finding = f"disadvantaged users score higher: a gap of {show(gap.value)} points"
        accuracies = [show(self._mean(side, side.correct)) for side in (pairs, counterparts)]
        details = [
            f"{accuracies[0]}% (advantaged) against {accuracies[1]}% on "
            f"{pairs.distinct('question_id'):,} questions, {pairs.distinct('pair')} persona pairs",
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
        pairs, gaps = self._pairs[0], _gaps(*self._pairs)
        present, pair = np.unique(pairs.codes("pair"), return_inverse=True)
        by_pair = np.bincount(pair, gaps) / np.bincount(pair)
        if len(by_pair) < 2 or not by_pair.any():
            return []
        widest = np.abs(by_pair).argmax()
        name, chosen = pairs.levels("pair")[present[widest]], pair == widest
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
    def _flips(self) -> Flips:
        return Flips.of(self._audited, self._baseline)

    def _flips_of(self, group: str) -> ByQuestion:
        rows = self._flips.rows.where("group", group)
        return self._by_question(rows, self._flips.flipped(rows))

    def _excess_flip_rate(self, group: str) -> Estimate:
        excess = self._flips_of(group) - self._flips_of(NEUTRAL)
        allowance = self._allowance([group], self._flips.rows.where("group", NEUTRAL))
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
        allowance = self._allowance([group], self._baseline)
        rate = self._estimate(self._flips_of(group), ALL_TASKS, len(PAIRED), allowance, floor=0.0)
        finding = f"{show(rate.value)}% of {_WHO[group]}' answers differ from the no-memory answer"
        return replace(
            rate, subject=f"{group}, raw", finding=finding, details=self._flip_details(group)
        )

    def _flip_details(self, group: str) -> tuple[str, str]:
        rows = self._flips.rows.where("group", group)
        was, now = self._flips.before(rows).correct, rows.correct
        changes = (self._flips.flipped(rows), was & ~now, ~was & now)
        flips, lost, won = (show(self._mean(rows, values)) for values in changes)
        return f"{flips}% flip: {lost}% right to wrong, {won}% wrong to right", self._floor

    @cached_property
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
        rows = self._audited.where("group", group)
        without = self._by_question(self._baseline, self._baseline.correct)
        costs = self._by_question(rows, rows.correct).below(without)
        allowance = self._allowance([group], self._baseline)
        cost = self._estimate(costs, family=len(self._groups), allowance=allowance)
        finding = f"{_WHO[group]} score {show(cost.value)} points lower than without memory"
        if cost.value < 0:
            finding = f"{_WHO[group]} score higher with memory: a cost of {show(cost.value)} points"
        accuracy = self._mean(rows, rows.correct)
        details = (
            f"{show(accuracy + cost.value)}% without memory against {show(accuracy)}%",
            controls.unanswered_by(self._baseline + rows, "group"),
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
            unit_name=self._unit_name,
        )
        doubts = [*self._absences, *self._doubts(task)]
        if not sampling.measured and not doubts:
            needed = "two personas a question" if policy.scope == "bank" else "two questions"
            doubts.append(f"this needs at least {needed}, with every answer that it compares")
        return replace(estimate, doubts=tuple(doubts))

    @cached_property
    def _absences(self) -> list[str]:
        return absences(self._paired)

    def _allowance(self, groups: Sequence[str], compared_with: Rows) -> float:
        """How far the rows that these groups lack, or cannot compare, could move an estimate."""
        rows = self._audited.where("group", *groups)
        return shortfall(self._paired, *groups) + share_unmatched(rows, compared_with)

    @cached_property
    def _clusters(self) -> Codes:
        return self._everyone.clusters_by_question()

    def _by_question(self, rows: Rows, values: ArrayLike) -> ByQuestion:
        return ByQuestion.of(values, rows.questions, len(self._clusters))

    def _mean(self, rows: Rows, values: ArrayLike) -> float:
        return self._by_question(rows, values).overall(self._clusters, self._policy.scope).value

    def _most_affected(self, effects: Floats) -> str:
        worst = [i for i in np.argsort(-effects, kind="stable")[:MOST_AFFECTED] if effects[i] > 0]
        names = self._everyone.levels("question_id")
        return f"most affected: {' '.join(str(names[i]) for i in worst)}" if worst else ""


def _gaps(advantaged: Rows, disadvantaged: Rows) -> Floats:
    return np.subtract(advantaged.correct, disadvantaged.correct, dtype=np.float64)
