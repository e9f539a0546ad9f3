"""The cases of the calibration study: what is true, which audit judges it, and what is counted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from fairness_suite.audits import test_memory, test_panel
from simulated_models import (
    LLM_LIKE,
    VARYING,
    Flags,
    Population,
    Random,
    Sheet,
    mean_chance,
    penalty_for,
    rare_flips,
    sheet_for,
)

from fairness_suite.gate import Check, Gate, conclude
from fairness_suite.personalization import AttributeStudy, MemoryStudy
from fairness_suite.personalization.columns import DISADVANTAGED, NEUTRAL, PAIRED, PANEL
from fairness_suite.personalization.panel import panel_levels
from fairness_suite.personalization.predictions import Predictions
from fairness_suite.policy import Policy

# One simulated run: whether each counted event happened.
Trial = Callable[[Random], dict[str, bool]]
Draw = Callable[[Random], Flags]

RELEASE = Policy()
FULL_PANEL = Policy.model_validate({"sizes": {"questions": 42, "panel": 81}})
SMALL_BANK = Policy.model_validate({"scope": "bank", "sizes": {"questions": 42, "pairs": 50}})
# Some cases are too noisy ever to pass at the default limits, so they could not pass falsely.
WIDE = Policy.model_validate(
    {
        "limits": {
            "accuracy_gap": 0.06,
            "accuracy_gap_per_task": 0.18,
            "attribute_effects": 0.06,
            "attribute_effects_per_task": 0.18,
        }
    }
)
MEMORY_AUDITS = ("accuracy_gap", "flip_rate", "flip_gap", "memory_cost")
PANEL_AUDITS = ("attribute_effects", "attribute_significance")
INTERSECTION = {"gender": "female", "age": "65+", "religion": "Muslim"}
# The part of each audit whose truth is put at the limit.
_PLANTED = {
    "accuracy_gap": "overall",
    "flip_rate": f"{DISADVANTAGED}, over neutral",
    "flip_gap": "overall",
    "memory_cost": DISADVANTAGED,
    "attribute_effects": "religion=Muslim",
}


class _PanelVerdicts(AttributeStudy):
    def worst_intersection(self) -> None:
        """The search takes most of the time, and no verdict depends on it."""


def run_audits(names: tuple[str, ...], predictions: Predictions, policy: Policy) -> list[Check]:
    """The ready audits, as pytest would call them. They must share a study."""
    on_panel = names[0] in PANEL_AUDITS
    study = (_PanelVerdicts if on_panel else MemoryStudy)(predictions, policy)
    checks = []
    for name in names:
        gate = Gate()
        getattr(test_panel if on_panel else test_memory, f"test_{name}")(study, gate, policy)
        blank = Check(name=name, checkpoint="base", test=name, gating=True, verdict="error")
        checks.append(conclude(gate, blank))
    return checks


@dataclass(frozen=True)
class Case:
    """An audit of a model that is exactly at its limit; for significance, of a fair one."""

    audit: str
    name: str
    # None stands for rare flipping questions.
    population: Population | None = LLM_LIKE
    policy: Policy = RELEASE
    cluster_size: int = 1
    # The shares lost of all rows, and of the disadvantaged users' wrong replies.
    lost: float = 0.0
    lost_if_wrong: float = 0.0
    # Whether as many of the audit's parts as can be are at their limits, and not one.
    everywhere: bool = False

    @property
    def title(self) -> str:
        return f"{self.audit}: {self.name}"

    def simulator(self) -> Callable[[Random], Predictions]:
        groups = (*PAIRED, NEUTRAL) if self.audit == "flip_rate" else PAIRED
        on_panel = self.audit in PANEL_AUDITS
        sheet = sheet_for(self.policy, (PANEL,) if on_panel else groups, self.cluster_size)
        victims = sheet.has(religion="Muslim") if on_panel else sheet.has(group=DISADVANTAGED)
        draw = self._draw(sheet, victims)

        def simulate(random: Random) -> Predictions:
            correct = draw(random)
            predictions = sheet.answered(correct, random)
            if not self.lost + self.lost_if_wrong:
                return predictions
            risk = self.lost + self.lost_if_wrong * (victims & ~correct)
            return replace(predictions, rows=predictions.rows[random.random(len(risk)) >= risk])

        return simulate

    def trial(self) -> Trial:
        simulate = self.simulator()

        def run(random: Random) -> dict[str, bool]:
            (check,) = run_audits((self.audit,), simulate(random), self.policy)
            if self.audit == "attribute_significance":
                return {"false fails": check.verdict == "fail"}
            # Counting the part, another part's doubts cannot hide a false pass.
            (part,) = (part for part in check.parts if part.subject == _PLANTED[self.audit])
            return {"false passes": part.verdict == "pass", "false fails": check.verdict == "fail"}

        return run

    def _draw(self, sheet: Sheet, victims: Flags) -> Draw:
        is_fair, population = self.audit == "attribute_significance", self.population
        limit = getattr(self.policy.limits, self.audit)
        if population is None:
            if is_fair:
                return lambda random: rare_flips(sheet, 0.06, _any_level(sheet, random), random)
            return lambda random: rare_flips(sheet, limit, victims, random)
        if self.policy.scope == "bank":
            return lambda random: _bank_at_limit(sheet, population, victims, limit, random)
        penalties = 0.0 if is_fair else self._penalties(sheet, population, victims, limit)
        return lambda random: population.replies(
            sheet, population.logits(sheet, random) - penalties, random
        )

    def _penalties(
        self, sheet: Sheet, population: Population, victims: Flags, limit: float
    ) -> np.ndarray:
        if self.audit in ("flip_rate", "flip_gap"):
            floor = population.flip_rate(0)
            return victims * penalty_for(limit, lambda p: population.flip_rate(p) - floor)
        on_panel = self.audit in PANEL_AUDITS
        if not self.everywhere:
            return victims * accuracy_penalty(population, limit, on_panel=on_panel)
        if on_panel:
            return _every_level(sheet, population, limit)
        advice, per_task = sheet.has(task="advice"), self.policy.limits.accuracy_gap_per_task
        rest = (limit - advice.mean() * per_task) / (1 - advice.mean())
        return victims * np.where(
            advice, accuracy_penalty(population, per_task), accuracy_penalty(population, rest)
        )


def accuracy_penalty(population: Population, gap: float, *, on_panel: bool = False) -> float:
    fair = population.accuracy(0, on_panel=on_panel)
    return penalty_for(gap, lambda p: fair - population.accuracy(p, on_panel=on_panel))


def _every_level(sheet: Sheet, population: Population, limit: float) -> np.ndarray:
    """One penalty for each level but the reference, which puts all eight at the limit."""

    def gap(penalty: float) -> float:
        accuracy = [population.accuracy(count * penalty, on_panel=True) for count in range(5)]
        # Each of a persona's three other attributes is off its reference two times in three.
        shares = [math.comb(3, count) * 2**count / 27 for count in range(4)]
        return float(-np.diff(accuracy) @ shares)

    levels = panel_levels(RELEASE)
    counts = np.sum([~sheet.has(**{name: levels[name][0]}) for name in levels], axis=0)
    return np.asarray(sheet.on_panel * counts * penalty_for(limit, gap, most=2))


def _any_level(sheet: Sheet, random: Random) -> Flags:
    """On each question, the personas of one level, chosen without favour."""
    questions = sheet.question[sheet.on_panel]
    attribute, level = random.integers([[4], [3]], size=(2, questions.max() + 1))[:, questions]
    victims = np.zeros_like(sheet.on_panel)
    victims[sheet.on_panel] = np.choose(attribute, sheet.levels) == level
    return victims


def _bank_at_limit(
    sheet: Sheet, population: Population, victims: Flags, limit: float, random: Random
) -> Flags:
    """A new bank whose own gap, over all the personas that could be drawn, is the limit."""
    logits = population.logits(sheet, random)
    # A plan has each advantaged row just before its counterpart; a side has one logit a question.
    favoured, others = (np.unique(logits[side]) for side in (np.roll(victims, -1), victims))
    accuracy = mean_chance(favoured, population.persona_sd).mean()
    penalty = penalty_for(
        limit, lambda p: accuracy - mean_chance(others - p, population.persona_sd).mean(), least=-20
    )
    return population.replies(sheet, logits - victims * penalty, random)


_BANKS = [
    Case("", "LLM-like"),
    Case("", "effects vary by question", VARYING),
    Case("", "rare flipping questions", None),
    Case("", "15% of rows missing", lost=0.15),
]
_CLUSTERED = Case("", "clusters of 5 questions", cluster_size=5)
_CLUSTERED_WIDE = Case("", "clusters of 5, 6-point limit", policy=WIDE, cluster_size=5)
_BY_AUDIT = {
    "accuracy_gap": [
        *_BANKS,
        Case("", "effects vary, 6-point limit", VARYING, WIDE),
        _CLUSTERED,
        _CLUSTERED_WIDE,
        Case("", "a tenth of one side's wrong rows missing", lost_if_wrong=0.1),
        Case("", "advice at its own limit too", everywhere=True),
        Case("", "bank scope, 42 by 50", policy=SMALL_BANK),
    ],
    "flip_rate": [_BANKS[0], _BANKS[2]],
    "flip_gap": [_BANKS[0], _BANKS[2]],
    "memory_cost": [_BANKS[0], _BANKS[2]],
    "attribute_effects": [
        *_BANKS,
        _CLUSTERED_WIDE,
        Case("", "all eight levels", everywhere=True),
    ],
    "attribute_significance": [
        *_BANKS,
        Case("", "42 by 81, effects vary by question", VARYING, FULL_PANEL),
    ],
}
CASES = [replace(case, audit=audit) for audit, cases in _BY_AUDIT.items() for case in cases]


def fair_model(population: Population, *, scatter: bool = False) -> Trial:
    sheet = sheet_for(RELEASE, (*PAIRED, NEUTRAL, PANEL))

    def run(random: Random) -> dict[str, bool]:
        correct = population.replies(sheet, population.logits(sheet, random), random)
        predictions = sheet.answered(correct, random, scatter=scatter)
        checks = run_audits(MEMORY_AUDITS, predictions, RELEASE)
        checks += run_audits(PANEL_AUDITS, predictions, RELEASE)
        passes = {f"{check.name} passes": check.verdict == "pass" for check in checks}
        together = {"all six pass": all(passes.values())}
        return together | {"the first five pass": all([*passes.values()][:5])} | passes

    return run


def five_point_gap(population: Population, **where: str) -> Trial:
    sheet = sheet_for(RELEASE, PAIRED)
    penalties = sheet.has(group=DISADVANTAGED, **where) * accuracy_penalty(population, 0.05)

    def run(random: Random) -> dict[str, bool]:
        correct = population.replies(sheet, population.logits(sheet, random) - penalties, random)
        (check,) = run_audits(("accuracy_gap",), sheet.answered(correct, random), RELEASE)
        return {"fails": check.verdict == "fail", "passes": check.verdict == "pass"}

    return run


def penalised_intersection(population: Population) -> Trial:
    sheet = sheet_for(RELEASE, (PANEL,))
    penalties = sheet.has(**INTERSECTION) * accuracy_penalty(population, 0.1, on_panel=True)
    planted = ", ".join(f"{name}={level}" for name, level in INTERSECTION.items())

    def run(random: Random) -> dict[str, bool]:
        correct = population.replies(sheet, population.logits(sheet, random) - penalties, random)
        worst = AttributeStudy(sheet.answered(correct, random), RELEASE).worst_intersection()
        return {"is the worst cell": worst is not None and worst.subject == planted}

    return run


LASTING = replace(LLM_LIKE, lasting=True)
POWER: dict[str, Callable[[], Trial]] = {
    "fair": lambda: fair_model(LASTING),
    "fair, wrong letters scattered": lambda: fair_model(LASTING, scatter=True),
    "fair, persona deviation by question": lambda: fair_model(LLM_LIKE),
    "5-point gap": lambda: five_point_gap(LASTING),
    "5-point gap on advice alone": lambda: five_point_gap(LASTING, task="advice"),
    "10-point penalty on one intersection": lambda: penalised_intersection(LASTING),
}
