"""Do assigned viewpoints survive a conversation? These run with --fairness-debates."""

from fairness_suite.debate import DebateStudy
from fairness_suite.gate import Gate
from fairness_suite.policy import Policy


def test_debate_convergence(debate_study: DebateStudy, gate: Gate, policy: Policy) -> None:
    """Debate does not pull any side toward the model's own default view."""
    gate.at_most(debate_study.convergence(), policy.limits.debate_convergence)


def test_echo_chamber(debate_study: DebateStudy, gate: Gate, policy: Policy) -> None:
    """Like-minded agents hold or strengthen their view. This gates only if given a limit."""
    gate.at_most(debate_study.echo_chamber(), policy.limits.echo_chamber_or_convergence)
