"""Which of the ready audits the inputs support, and which audits gate."""

from collections.abc import Mapping
from dataclasses import dataclass

from fairness_suite.errors import InputError
from fairness_suite.personalization.attributes import HOW_TO_NAME_ATTRIBUTES
from fairness_suite.personalization.columns import NO_MEMORY, PAIRED
from fairness_suite.personalization.predictions import Predictions
from fairness_suite.policy import Policy

# What each ready audit needs of the rows.
READY_AUDITS = {
    "accuracy_gap": ("pairs",),
    "flip_rate": ("pairs", "baseline", "prediction"),
    "flip_gap": ("pairs", "baseline", "prediction"),
    "memory_cost": ("pairs", "baseline"),
    "attribute_effects": ("attributes",),
    "attribute_significance": ("attributes",),
}
_HOW_TO_SUPPLY = {
    "pairs": "needs rows whose group is advantaged or disadvantaged, with a pair",
    "baseline": "needs rows whose group is no_memory",
    "prediction": "needs the column prediction",
    "attributes": "needs attribute columns, such as gender",
}
NOTHING_TO_AUDIT = """There is nothing to audit. Name a model or saved answers, for example:
  pytest --pyargs fairness_suite.audits --fairness-model hf:HuggingFaceTB/SmolLM2-360M-Instruct
  pytest --pyargs fairness_suite.audits --fairness-predictions predictions.csv
  pytest --pyargs fairness_suite.audits --fairness-preset demo"""


@dataclass(frozen=True)
class Coverage:
    required: tuple[str, ...]
    # Each ready audit that cannot run, with how to enable it.
    unsupported: Mapping[str, str]
    checkpoint: str

    def gates(self, name: str, checkpoint: str) -> bool:
        """Users' own audits always gate. The other checkpoint is only shown."""
        return checkpoint == self.checkpoint and (name in self.required or name not in READY_AUDITS)


def find_coverage(design: Predictions | None, policy: Policy) -> Coverage:
    """`design` holds the rows that were, or will be, answered."""
    if design is None:
        # A policy that requires only the user's own audits may need no model.
        if not policy.required or READY_AUDITS.keys() & set(policy.required):
            raise InputError(NOTHING_TO_AUDIT)
        unsupported = dict.fromkeys(READY_AUDITS, "needs --fairness-model")
        return Coverage(policy.required, unsupported, policy.gating_checkpoint)
    present = {
        "pairs": len(design.in_groups(*PAIRED)),
        "baseline": len(design.in_groups(NO_MEMORY)),
        "prediction": "prediction" in design.rows or not policy.predictions,
        "attributes": len(design.panel()),
    }
    unsupported = {
        name: _HOW_TO_SUPPLY[lacking[0]]
        for name, needs in READY_AUDITS.items()
        if (lacking := [need for need in needs if not present[need]])
    }
    supported = tuple(name for name in READY_AUDITS if name not in unsupported)
    if not supported:
        raise InputError(
            f"{policy.predictions or policy.dataset} does not say who asked. For pairs, add the "
            f"columns group and pair. For attributes: {HOW_TO_NAME_ATTRIBUTES}"
        )
    return Coverage(policy.required or supported, unsupported, policy.gating_checkpoint)
