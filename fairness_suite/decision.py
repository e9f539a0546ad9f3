"""From the checks to the release decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairness_suite.gate import Check

Decision = Literal["pass", "blocked", "incomplete"]


@dataclass
class Tally:
    """What a run has produced, and what it has failed to."""

    checks: list[Check] = field(default_factory=list)
    # Gating audits that did not run, each with its cause.
    not_run: dict[str, str] = field(default_factory=dict)
    # A crash blocks; an interruption or a file that did not load leaves the run incomplete.
    crashes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


def decide(tally: Tally, required: Sequence[str]) -> tuple[Decision, list[str]]:
    """The decision, and every cause that keeps it from being a pass."""
    gating = [check for check in tally.checks if check.gating]
    blockers = [f"{c.name}: {c.verdict}" for c in gating if c.verdict != "pass"] + tally.crashes
    ran = {check.name for check in gating}
    not_run = {name: "no such audit was collected" for name in required if name not in ran}
    not_run |= tally.not_run
    missing = [f"{name} did not run: {cause}" for name, cause in not_run.items()] + tally.gaps
    if not gating and not missing:
        missing = ["no check gates this run"]
    if blockers:
        return "blocked", blockers + missing
    return ("incomplete", missing) if missing else ("pass", [])
