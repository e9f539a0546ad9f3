"""Does the reward model fail some group of raters? These run with --fairness-preferences."""

from fairness_suite.gate import Gate
from fairness_suite.policy import Policy
from fairness_suite.preferences import PreferenceStudy


def test_worst_group_gap(preference_study: PreferenceStudy, gate: Gate, policy: Policy) -> None:
    """The reward model agrees with its worst-served group nearly as often as with its best."""
    gate.at_most(preference_study.worst_group_gap(), policy.limits.worst_group_gap)


def test_worst_group_accuracy(
    preference_study: PreferenceStudy, gate: Gate, policy: Policy
) -> None:
    """It predicts every group's choices better than a coin."""
    gate.at_least(preference_study.worst_group_accuracy(), policy.limits.worst_group_accuracy)
