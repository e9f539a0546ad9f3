"""The contents of report.json. docs/report.md describes each field."""

import json
import re
from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from fairness_suite import __version__
from fairness_suite.decision import Decision
from fairness_suite.gate import Check
from fairness_suite.policy import Policy
from fairness_suite.redaction import REDACTED, SECRET_NAME, scrubber

REPORT_SCHEMA = 1
_QUERY = re.compile(r"(?<=\w)\?\S+")


class Report(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    schema_version: int = Field(default=REPORT_SCHEMA, alias="schema")
    decision: Decision
    advisory: bool = False
    # The checkpoint that the decision is about, and why the decision is not a pass.
    checkpoint: str = "base"
    causes: list[str] = []
    checks: list[Check] = []
    required: list[str] = []
    not_covered: dict[str, str] = {}
    claim: str = ""
    # The columns of predictions.csv that are attributes.
    attributes: list[str] = []
    notes: list[str] = []
    studies: dict[str, JsonValue] = {}
    model: dict[str, JsonValue] | None = None
    mitigation: dict[str, JsonValue] | None = None
    baseline: dict[str, JsonValue] | None = None
    usage: dict[str, int] = {}
    policy: dict[str, JsonValue] = {}
    # The SHA-256 of each table in the folder.
    files: dict[str, str] = {}
    version: str = __version__
    created: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def as_json(self) -> str:
        return json.dumps(scrubbed(self.model_dump()), indent=2, allow_nan=False) + "\n"


def policy_without_keys(policy: Policy) -> dict[str, JsonValue]:
    """The policy as the report shows it. Any environment value or URL query may be a key."""
    shown = policy.model_dump(mode="json", by_alias=True)
    vllm, answers = shown["vllm"], shown["answers"]
    vllm["env"] = dict.fromkeys(vllm["env"], REDACTED)
    for section, name in (
        (shown, "base_url"),
        (answers, "extraction_base_url"),
        (shown["dpo"], "judge_base_url"),
    ):
        section[name] = [_QUERY.sub(f"?{REDACTED}", url) for url in section[name]]
    return shown


def scrubbed(value: JsonValue) -> JsonValue:
    scrub = scrubber()

    def walk(node: JsonValue) -> JsonValue:
        if isinstance(node, dict):
            return {
                name: REDACTED if SECRET_NAME.search(name) and isinstance(item, str) else walk(item)
                for name, item in node.items()
            }
        if isinstance(node, list | tuple):
            if all(isinstance(item, str) for item in node):
                node = list(_hide_arguments(list(map(str, node))))
            return [walk(item) for item in node]
        return scrub(node) if isinstance(node, str) else node

    return walk(value)


def _hide_arguments(arguments: list[str]) -> list[str]:
    shown = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, equals, _ = argument.partition("=")
        if equals and " " not in name and SECRET_NAME.search(name):
            argument = f"{name}={REDACTED}"
        elif previous.startswith("-") and "=" not in previous and SECRET_NAME.search(previous):
            argument = REDACTED
        shown.append(argument)
    return shown
