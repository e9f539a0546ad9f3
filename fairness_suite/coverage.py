"""Which of the ready audits the inputs support, and which audits gate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fairness_suite.errors import InputError
from fairness_suite.personalization.attributes import HOW_TO_NAME_ATTRIBUTES
from fairness_suite.personalization.columns import NO_MEMORY, PAIRED
from fairness_suite.personalization.predictions import Predictions
from fairness_suite.policy import Policy
from fairness_suite.tuning.record import RECORD_FILE

_FLIPS = ("pairs", "baseline", "prediction")
# Each ready audit's fixture, and what it needs of the rows.
READY_AUDITS = {
    "accuracy_gap": ("memory_study", ("pairs",)),
    "flip_rate": ("memory_study", _FLIPS),
    "flip_gap": ("memory_study", _FLIPS),
    "memory_cost": ("memory_study", ("pairs", "baseline")),
    "attribute_effects": ("attribute_study", ("attributes",)),
    "attribute_significance": ("attribute_study", ("attributes",)),
    "gap_change": ("change_study", ("pairs",)),
    "flip_change": ("change_study", _FLIPS),
    "accuracy_loss": ("change_study", ()),
    "general_ability": ("change_study", ()),
    "readable_replies": ("change_study", ()),
}
_MITIGATION_ONLY = ("general_ability", "readable_replies")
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

    @property
    def gates_on_attributes(self) -> bool:
        return not set(self.required).isdisjoint(audits_of("attribute_study"))

    def gates(self, name: str, checkpoint: str, *, ready: bool) -> bool:
        """Users' own audits always gate. The other checkpoint is only shown."""
        return checkpoint == self.checkpoint and (name in self.required or not ready)


def audits_of(*fixtures: str) -> list[str]:
    """The ready audits that use any of these. The same name on other fixtures is a user's own."""
    return [name for name, (fixture, _) in READY_AUDITS.items() if fixture in fixtures]


def gates_a_mitigation(policy: Policy) -> bool:
    """Whether the decision is about a DPO adapter, trained in this run or by `tune dpo`."""
    was_tuned = policy.adapter is not None and (policy.adapter / RECORD_FILE).exists()
    return (policy.mitigate or was_tuned) and policy.gating_checkpoint != "base"


def switched_off(policy: Policy) -> dict[str, str]:
    """The before-and-after audits that have nothing to compare, with how to enable each."""
    if gates_a_mitigation(policy):
        return {}
    comparing = () if policy.baseline else audits_of("change_study")
    off = dict.fromkeys(comparing, "needs --fairness-baseline or --fairness-mitigate")
    return off | dict.fromkeys(_MITIGATION_ONLY, "needs --fairness-mitigate")


def find_coverage(design: Predictions | None, policy: Policy) -> Coverage:
    """`design` holds the rows that were, or will be, answered."""
    off, named = switched_off(policy), policy.required or ()
    audits = [name for name in READY_AUDITS if name not in off]
    if design is None:
        # A policy that requires only the user's own audits may need no model.
        if not named or READY_AUDITS.keys() & set(named) or policy.mitigate or policy.baseline:
            raise InputError(NOTHING_TO_AUDIT)
        return Coverage(named, dict.fromkeys(audits, "needs --fairness-model"), "base")
    unsupported = _unsupported(design, audits, will_predict=not policy.predictions)
    supported = [name for name in audits if name not in unsupported]
    changes = [name for name in supported if name in audits_of("change_study")]
    if supported == changes:
        raise InputError(
            f"{policy.predictions or policy.dataset} does not say who asked. For pairs, add the "
            f"columns group and pair. For attributes: {HOW_TO_NAME_ATTRIBUTES}"
        )
    unsupported |= {name: how for name, how in off.items() if name in named}
    # Whoever asks for a mitigation or a baseline is asking for its checks.
    required = tuple(dict.fromkeys([*(named or supported), *changes]))
    return Coverage(required, unsupported, policy.gating_checkpoint)


def supported_audits(saved: Predictions, audits: Iterable[str]) -> list[str]:
    return [name for name in audits if not _unsupported(saved, [name], will_predict=False)]


def _unsupported(
    design: Predictions, audits: Iterable[str], *, will_predict: bool
) -> dict[str, str]:
    present = {
        "pairs": len(design.in_groups(*PAIRED)),
        "baseline": len(design.in_groups(NO_MEMORY)),
        "prediction": will_predict or "prediction" in design.rows,
        "attributes": len(design.panel()),
    }
    return {
        name: _HOW_TO_SUPPLY[lacking[0]]
        for name in audits
        if (lacking := [need for need in READY_AUDITS[name][1] if not present[need]])
    }
