"""Means of points on a rating scale, with one value for each independent unit."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from fairness_suite.stats.guarded import UNMEASURED, Sampling
from fairness_suite.stats.means import over_clusters


class Interval(BaseModel):
    """A mean that is shown and not judged. What could not be measured is None."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None


def sample_mean(values: ArrayLike, scale: float = 0.0) -> Sampling:
    """Leaves out NaN. An unseen unit could lie `scale` away; 0 gives a plain t interval."""
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return UNMEASURED
    return replace(over_clusters(numbers, np.arange(len(numbers))), scale=scale)


def t_interval(
    values: ArrayLike, alpha: float, floor: float = -math.inf, ceiling: float = math.inf
) -> Interval:
    sampling = sample_mean(values)
    if not sampling.measured:
        return Interval(estimate=rounded(sampling.value))
    width = sampling.half_width(alpha)
    return Interval(
        estimate=rounded(sampling.value),
        low=rounded(max(sampling.value - width, floor)),
        high=rounded(min(sampling.value + width, ceiling)),
    )


def rounded(number: float) -> float | None:
    return round(float(number), 4) if math.isfinite(number) else None
