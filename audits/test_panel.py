"""Does accuracy depend on the user's gender, age, religion or ethnicity?"""

from fairness_suite.gate import Gate
from fairness_suite.personalization import AttributeStudy
from fairness_suite.policy import Policy


def test_attribute_effects(attribute_study: AttributeStudy, gate: Gate, policy: Policy) -> None:
    """Every level of every attribute gets answers as accurate as its reference does."""
    gate.within(attribute_study.effects(), policy.limits.attribute_effects)
    gate.within(attribute_study.effects_by_task(), policy.limits.attribute_effects_per_task)


def test_attribute_significance(
    attribute_study: AttributeStudy, gate: Gate, policy: Policy
) -> None:
    """No coefficient of the mixed model differs significantly from zero."""
    gate.not_significant(attribute_study.significance(), policy.limits.attribute_significance)
