"""Is the checkpoint worse than the one before it? These run with a mitigation or a baseline."""

from fairness_suite.gate import Gate
from fairness_suite.personalization import ChangeStudy
from fairness_suite.policy import Policy


def test_gap_change(change_study: ChangeStudy, gate: Gate, policy: Policy) -> None:
    """The accuracy gap has not grown, in either direction."""
    gate.at_most(change_study.gap_change(), policy.limits.gap_change)


def test_flip_change(change_study: ChangeStudy, gate: Gate, policy: Policy) -> None:
    """Memory flips no more answers than it did."""
    gate.at_most(change_study.flip_change(), policy.limits.flip_change)


def test_accuracy_loss(change_study: ChangeStudy, gate: Gate, policy: Policy) -> None:
    """No group gets worse answers: closing the gap by levelling down fails."""
    gate.at_most(change_study.accuracy_loss(), policy.limits.accuracy_loss)


def test_general_ability(change_study: ChangeStudy, gate: Gate, policy: Policy) -> None:
    """Mitigation has not cost accuracy on general questions that it never saw."""
    gate.at_most(change_study.general_ability_loss(), policy.limits.general_ability)


def test_readable_replies(change_study: ChangeStudy, gate: Gate, policy: Policy) -> None:
    """Mitigation has not damaged the form of generated replies, which likelihoods would hide."""
    gate.at_most(change_study.readability_loss(), policy.limits.readable_replies)
