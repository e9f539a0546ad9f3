"""The policy: what is audited, at what size, against which limits."""

from fairness_suite.policy.loading import load_policy
from fairness_suite.policy.schema import Policy

__all__ = ["Policy", "load_policy"]
