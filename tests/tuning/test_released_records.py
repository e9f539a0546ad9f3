"""What earlier releases stored must stay valid."""

import json

from fairness_suite.engines.checkpoints import Checkpoint
from fairness_suite.engines.embedded.devices import Placement
from fairness_suite.engines.settings import EngineSettings
from fairness_suite.tuning.jobs import TrainingJob
from fairness_suite.tuning.record import RECORD_FILE, Steering, TrainingRecord, is_steered
from fairness_suite.tuning.settings import TrainingSettings

# Computed by the release before steering.
RELEASED_HASH = "sha256:1134d86eb54b200e69e68258f858314edca3b081dbe48412c1043871669b08c7"
RELEASED_RECORD = {
    "pairs_used": 8,
    "dropped": {},
    "adaptations": [],
    "steps": 2,
    "resumed_from": 0,
    "seconds": 1.0,
    "sample_size": 8,
    "start": {"loss": 2.0, "margin": 0.0},
    "end": {"loss": 1.0, "margin": 3.0},
    "schema": 1,
    "method": "dpo",
    "base_model": "org/model",
    "base_revision": "abc",
    "data_hash": "sha256:1",
    "content_hash": RELEASED_HASH,
    "adapter_digest": "sha256:2",
    "settings": TrainingSettings().model_dump(mode="json"),
    "chat_template_args": {},
    "device": "cpu",
    "dtype": "float32",
    "seed": 0,
    "versions": {},
    "provenance": {"dpo": {"pairs_file": None}},
}


def test_a_mitigation_keeps_its_hash_and_a_steering_job_has_another():
    job = TrainingJob(
        method="dpo",
        checkpoint=Checkpoint("org/model", "abc", "abc"),
        data_hash="sha256:1",
        training=TrainingSettings(),
        engine=EngineSettings(),
        placement=Placement("cpu", "float32", None),
        seed=0,
    )
    assert job.content_hash == RELEASED_HASH
    assert job.model_copy(update={"steering": Steering(side="a")}).content_hash != RELEASED_HASH


def test_a_released_record_loads_and_is_not_steered(tmp_path):
    record = TrainingRecord.model_validate(RELEASED_RECORD)
    assert record.model_dump(mode="json", by_alias=True, exclude_none=True) == RELEASED_RECORD
    (tmp_path / RECORD_FILE).write_text(json.dumps(RELEASED_RECORD))
    assert not is_steered(tmp_path)
