"""What a finished adapter's folder says about how it was trained."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.errors import InputError
from fairness_suite.tuning.settings import TrainingSettings

RECORD_FILE = "fairness_training.json"

Method = Literal["dpo"]
DropReason = Literal["too_long", "empty", "identical"]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, populate_by_name=True)


class Fit(Stored):
    """Means over a fixed sample of the training pairs."""

    loss: float
    # log P(chosen) - log P(rejected), in nats.
    margin: float


class Outcome(Stored):
    """The part of the record that the training process reports."""

    pairs_used: int
    # Counts by group and reason. Pairs with no group are under "".
    dropped: dict[str, dict[DropReason, int]]
    # How prompts had to be adapted to the model, one sentence each.
    adaptations: tuple[str, ...]
    steps: int
    # The step of the checkpoint that the last run started from; 0 if it started afresh.
    resumed_from: int
    # Spent on the steps, in all the runs that contributed to them.
    seconds: float
    # The size of the sample behind `start` and `end`.
    sample_size: int
    start: Fit
    end: Fit


class TrainingRecord(Outcome):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    method: Method
    # A hub name or an absolute folder, and its commit or the hash of its files.
    base_model: str
    base_revision: str
    # Of the data file beside the record, which also holds what was dropped.
    data_hash: str
    # Of all that decides the adapter: method, base, data, settings, seed and number format.
    content_hash: str
    adapter_digest: str
    settings: TrainingSettings
    chat_template_args: dict[str, JsonValue]
    device: str
    dtype: str
    seed: int
    versions: dict[str, str]
    provenance: dict[str, JsonValue]


def read_record(folder: Path) -> TrainingRecord | None:
    """The record in `folder`, or None unless the very adapter that it describes is there too."""
    try:
        record = TrainingRecord.model_validate_json((folder / RECORD_FILE).read_bytes())
        return record if read_adapter(folder).digest == record.adapter_digest else None
    except (OSError, ValueError, InputError):
        return None


def describe_training(record: TrainingRecord) -> str:
    dropped = sum(count for reasons in record.dropped.values() for count in reasons.values())
    return (
        f"DPO on {record.pairs_used:,} pairs ({dropped:,} dropped) moved the preference margin "
        f"from {record.start.margin:.2f} to {record.end.margin:.2f}."
    )
