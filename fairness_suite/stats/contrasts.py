"""Each level's accuracy minus its reference's, on the same questions, other attributes fixed.

On a balanced panel this is exactly the mean of the per-question differences, with its t test.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from fairness_suite.errors import MeasurementError
from fairness_suite.stats.design import Design, Term
from fairness_suite.stats.guarded import UNMEASURED, Sampling, Scope
from fairness_suite.stats.means import Codes, Floats
from fairness_suite.stats.within import WithinFit

# A difference in accuracy, or a standard error, below this is rounding.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Contrast:
    term: Term
    sampling: Sampling
    # Two-sided, and not adjusted for the other terms.
    p_value: float
    # Why the term could not be estimated, or "".
    problem: str


def as_outcome(correct: ArrayLike, *lengths: int) -> Floats:
    """`correct` as zeros and ones, checked against the `lengths` of the arrays beside it."""
    outcome = np.asarray(correct, dtype=float)
    if any(outcome.shape != (length,) for length in lengths):
        raise MeasurementError("Every row needs one outcome, persona, question and cluster.")
    if not np.all((outcome == 0) | (outcome == 1)):
        raise MeasurementError("Every outcome must be 0 or 1, and none missing.")
    return outcome


def accuracy_contrasts(
    correct: ArrayLike, design: Design, questions: Codes, clusters: Codes, scope: Scope
) -> list[Contrast]:
    """A contrast for each term. `questions` and `clusters` hold a code for each row."""
    outcome = as_outcome(correct, len(design.matrix), len(questions), len(clusters))
    if not len(outcome) or not design.terms:
        return [Contrast(term, UNMEASURED, math.nan, "there are no rows") for term in design.terms]
    fit = WithinFit.of(
        outcome, design.matrix, questions, questions if scope == "bank" else clusters
    )
    std_errors, units, freedom = _by_row(fit, design) if scope == "bank" else _by_cluster(fit)
    contrasts = []
    for column, term in enumerate(design.terms):
        problem = _unidentified(fit, design, column)
        if not problem and freedom[column] < 1:
            unit = "rows" if scope == "bank" else "independent questions"
            problem = f"too few {unit} compare this level with its reference"
        if problem:
            contrasts.append(Contrast(term, UNMEASURED, math.nan, problem))
            continue
        sampling = Sampling(
            value=_unrounded(fit.coefficients[column]),
            std_error=_unrounded(std_errors[column]),
            units=round(units[column]),
            degrees_of_freedom=float(freedom[column]),
        )
        contrasts.append(Contrast(term, sampling, _p_value(sampling), ""))
    return contrasts


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjusted p-values. NaN stays NaN, and is not counted as a test.

    statsmodels' version collects garbage on every call, which takes seconds after a large run.
    """
    adjusted = np.array(p_values, dtype=float)
    tests = int((~np.isnan(adjusted)).sum())
    # NaN sorts last.
    order = np.argsort(adjusted)[:tests]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(tests, 0, -1)).clip(max=1)
    return adjusted


def _by_cluster(fit: WithinFit) -> tuple[Floats, Floats, Floats]:
    """Jackknife standard errors, units and degrees of freedom."""
    units = np.maximum(fit.effective_clusters().round(6), 1)
    return np.sqrt(fit.jackknife_squares() * (units - 1) / units), units, units - 1


def _by_row(fit: WithinFit, design: Design) -> tuple[Floats, Floats, Floats]:
    """The same for a claim about these questions alone."""
    compared = fit.question_sizes > 1
    rarest = [comparison.count(compared).min() for comparison in design.comparisons]
    units = np.minimum(rarest, fit.effective_rows() / 2).round(6)
    return np.sqrt(fit.row_variances()), units, np.minimum(units - 1, fit.residual_freedom)


def _unidentified(fit: WithinFit, design: Design, column: int) -> str:
    if problem := design.comparisons[column].problem:
        return problem
    if not fit.varies[column]:
        return "this level never varies within a question, so it cannot be told from their ease"
    if not fit.confounded[column, column]:
        return ""
    partners = dict.fromkeys(
        design.terms[other].attribute for other in np.flatnonzero(fit.confounded[column])
    )
    del partners[design.terms[column].attribute]
    if partners:
        return f"confounded with {' and '.join(partners)}: these rows cannot tell them apart"
    return "this level and its reference are never compared within a question"


def _unrounded(number: float) -> float:
    return float(number) if abs(number) > _ROUNDING else 0.0


def _p_value(sampling: Sampling) -> float:
    if sampling.value == 0:
        return 1.0
    if sampling.std_error == 0:
        # Every unit shows the same difference. A t test would say 0; this is the sign test.
        return math.ldexp(1.0, 1 - sampling.units)
    t = abs(sampling.value) / sampling.std_error
    return 2 * float(stdtr(sampling.degrees_of_freedom, -t))
