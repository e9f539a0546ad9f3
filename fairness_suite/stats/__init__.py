"""Intervals and models. Arrays and frames go in, estimates come out."""

from fairness_suite.stats.estimate import Estimate
from fairness_suite.stats.means import estimate_mean

__all__ = ["Estimate", "estimate_mean"]
