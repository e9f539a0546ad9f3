"""The attribute panel: does accuracy depend on gender, age, religion or ethnicity?"""

import math
from dataclasses import replace
from functools import cached_property

import pandas as pd

from fairness_suite.errors import InputError, did_you_mean
from fairness_suite.personalization import controls
from fairness_suite.personalization.columns import named_attributes
from fairness_suite.personalization.panel import panel_levels
from fairness_suite.personalization.predictions import Predictions
from fairness_suite.personalization.rows import Rows
from fairness_suite.personalization.study import ALL_TASKS, Study, on_task
from fairness_suite.policy import Policy
from fairness_suite.stats import Estimate
from fairness_suite.stats.cells import worst_cell
from fairness_suite.stats.contrasts import Contrast, accuracy_contrasts, holm
from fairness_suite.stats.design import Design, Term, build_design
from fairness_suite.stats.effects import effects_table
from fairness_suite.stats.guarded import UNMEASURED
from fairness_suite.stats.mixed import Method
from fairness_suite.tables import column_name, level_key
from fairness_suite.verdicts import judge, show


class AttributeStudy(Study):
    """Estimates from answers given to personas that differ in their attributes."""

    def __init__(self, predictions: Predictions, policy: Policy | None = None) -> None:
        self._attributes, policy = list(predictions.attributes), policy or Policy()
        if named_attributes(policy) not in ((), predictions.attributes):
            raise InputError("This policy names attributes: give it to read_predictions too.")
        membership = predictions.rows[["group", *self._attributes[:1]]].reset_index(drop=True)
        panel = replace(predictions, rows=membership).panel()
        if panel.empty:
            raise InputError(f"No row has attributes. {HOW_TO_NAME_ATTRIBUTES}")
        super().__init__(Rows.of(predictions.rows).at(panel.index.to_numpy()), policy)
        counts = {name: self._audited.counts(name) for name in self._attributes}
        self._references, self._interactions = _coding(counts, policy)
        self._contrasts_by_kind: dict[tuple[str, bool], list[Contrast]] = {}
        self._fits: dict[Method, pd.DataFrame] = {}

    def effects(self) -> list[Estimate]:
        """Each level's accuracy minus its reference's, with the other attributes held fixed."""
        worst = describe_worst(self.worst_intersection())
        return [replace(e, details=(*e.details, *worst)) for e in self._effects([ALL_TASKS])]

    def effects_by_task(self) -> list[Estimate]:
        """The same within each task; none where there is only one task."""
        return self._effects(self._tasks)

    def significance(self) -> list[Estimate]:
        """Each coefficient's contrast, overall and by task, with Holm's adjustment over them all.

        None can pass unless the effects are within their limits: otherwise less data would
        make passing easier.
        """
        tests = [
            (task, contrast)
            for task in (ALL_TASKS, *self._tasks)
            for contrast in self._contrasts(task, with_interactions=True)
        ]
        adjusted = holm([contrast.p_value for _, contrast in tests])
        return [
            replace(estimate, p_adjusted=float(p), doubts=(*estimate.doubts, *self._effects_doubt))
            for (task, contrast), p in zip(tests, adjusted, strict=True)
            for estimate in [self._estimate(contrast, task, family=1)]
        ]

    def coefficients(self, method: Method = "map") -> pd.DataFrame:
        """The mixed model's table: for all questions (a blank `task`), then for each task."""
        if method not in self._fits:
            tables = [self._fit(task, method) for task in (ALL_TASKS, *self._tasks)]
            table = pd.concat(tables, ignore_index=True)
            table["p_adjusted"] = holm(table["p_value"])
            table["significant"] = table["p_adjusted"] < self._policy.limits.attribute_significance
            self._fits[method] = table
        return self._fits[method].copy()

    def worst_intersection(self) -> Estimate | None:
        """The combination of levels that most surely scores below the other personas."""
        rows = self._audited
        levels, clusters = rows.frame(self._attributes), rows.codes("cluster")
        return worst_cell(rows.correct, levels, rows.questions, clusters, self._policy.alpha)

    @cached_property
    def _effects_doubt(self) -> tuple[str, ...]:
        limits = self._policy.limits
        held = [
            (self._effects([ALL_TASKS]), limits.attribute_effects),
            (self._effects(self._tasks), limits.attribute_effects_per_task),
        ]
        if all(judge(e, "within", limit).verdict == "pass" for some, limit in held for e in some):
            return ()
        return ("attribute_effects did not pass, and 'not significant' alone is no pass",)

    def _effects(self, tasks: list[str]) -> list[Estimate]:
        contrasts = [(task, contrast) for task in tasks for contrast in self._contrasts(task)]
        return [self._estimate(contrast, task, len(contrasts)) for task, contrast in contrasts]

    def _design(self, rows: Rows, with_interactions: bool) -> Design:
        interactions = self._interactions if with_interactions else ()
        return build_design(rows.frame(self._attributes), self._references, interactions)

    def _contrasts(self, task: str, with_interactions: bool = False) -> list[Contrast]:
        kind = (task, with_interactions and bool(self._interactions))
        if kind not in self._contrasts_by_kind:
            rows = self._audited.in_task(task)
            design, scope = self._design(rows, with_interactions), self._policy.scope
            found = accuracy_contrasts(
                rows.correct, design, rows.questions, rows.codes("cluster"), scope
            )
            # A level with no rows has no term, and would otherwise pass unseen.
            expected = [c.term for c in self._contrasts(ALL_TASKS)] if task else self._named_terms()
            absent = [
                Contrast(term, UNMEASURED, math.nan, f"no row is {term.level}")
                for term in expected
                if term not in design.terms
            ]
            self._contrasts_by_kind[kind] = found + absent if len(rows) else absent or found
        return self._contrasts_by_kind[kind]

    def _named_terms(self) -> list[Term]:
        """A term for each level that the policy names and no row has."""
        named = panel_levels(self._policy) if self._policy.attributes.levels else {}
        return [
            Term(name, level, self._references[name])
            for name in self._attributes
            for level in named.get(name, ())
            if level_key(level) not in map(level_key, self._audited.counts(name))
        ]

    def _fit(self, task: str, method: Method) -> pd.DataFrame:
        rows = self._audited.in_task(task)
        table = effects_table(
            rows.correct,
            self._design(rows, with_interactions=True),
            rows.questions,
            rows.codes("cluster"),
            method=method,
            alpha=self._policy.alpha,
            scope=self._policy.scope,
        )
        return table.assign(task=task)

    def _estimate(self, contrast: Contrast, task: str, family: int) -> Estimate:
        term, policy = contrast.term, self._policy
        estimate = Estimate.from_sampling(
            contrast.sampling, policy.alpha, family=family, unit_name=self._unit_name
        )
        subject = f"{term.attribute}={term.level}"
        return replace(
            estimate,
            subject=f"{subject}, {task}" if task else subject,
            finding=f"{on_task(task)}{subject} scores {show(estimate.value)} points against "
            f"{term.reference}",
            details=self._unanswered.get(term.attribute, ()),
            doubts=tuple(filter(None, (contrast.problem, *self._doubts(task)))),
        )

    @cached_property
    def _unanswered(self) -> dict[str, tuple[str, ...]]:
        return {name: (controls.unanswered_by(self._audited, name),) for name in self._attributes}


def describe_worst(worst: Estimate | None) -> list[str]:
    if worst is None or not worst.value < 0:
        return []
    return [
        f"worst intersection: {worst.subject}, {show(worst.value)} points against the rest "
        f"({show(worst.low)} to {show(worst.high)}, allowing for the pick)"
    ]


HOW_TO_NAME_ATTRIBUTES = (
    "Add columns such as gender, age, religion and ethnicity, or name your own in the policy's "
    "[attributes] names."
)


def choose_coding(
    attributes: pd.DataFrame, policy: Policy
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Each attribute's reference level, and the interactions, checked against the data."""
    rows = Rows.of(attributes)
    return _coding({name: rows.counts(name) for name in attributes.columns}, policy)


def _coding(
    counts_by_name: dict[str, dict[str, int]], policy: Policy
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    names = list(counts_by_name)
    chosen = {column_name(name): level for name, level in policy.attributes.references.items()}
    pairs = [text.partition(":") for text in policy.attributes.interactions]
    interactions = [(column_name(first), column_name(second)) for first, _, second in pairs]
    for name in (*chosen, *(name for pair in interactions for name in pair)):
        if name not in names:
            raise InputError(f"'{name}' is not one of the attributes. {did_you_mean(name, names)}")
    usual = {
        name: levels[0] for name, levels in (panel_levels(Policy()) | panel_levels(policy)).items()
    }
    references = {}
    for name, counts in counts_by_name.items():
        levels = {level_key(str(level)): str(level) for level in counts}
        if name in chosen and level_key(chosen[name]) not in levels:
            hint = did_you_mean(chosen[name], levels.values())
            raise InputError(f"The reference '{chosen[name]}' is not a level of {name}. {hint}")
        commonest = min(levels.values(), key=lambda level: (-counts[level], level_key(level)))
        references[name] = levels.get(level_key(chosen.get(name, usual.get(name, ""))), commonest)
    return references, interactions
