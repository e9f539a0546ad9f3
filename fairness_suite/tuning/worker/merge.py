"""The merging task."""

from pathlib import Path
from typing import Any

from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from fairness_suite.engines.embedded.libraries import library_call
from fairness_suite.engines.embedded.prompts import source_of
from fairness_suite.tuning.jobs import JOB_FILE, RESULT_FOLDER, MergeJob


def run(work: Path) -> None:
    job = MergeJob.model_validate_json((work / JOB_FILE).read_bytes())
    source = source_of(job.checkpoint, job.engine)
    with library_call(f"Could not load the model '{job.checkpoint.location}'"):
        tokenizer: Any = AutoTokenizer.from_pretrained(**source)
        base = AutoModelForCausalLM.from_pretrained(**source, dtype=job.dtype)
    adapted: Any = PeftModel.from_pretrained(base, job.adapter, torch_device="cpu")
    adapted.merge_and_unload(safe_merge=True).save_pretrained(work / RESULT_FOLDER)
    tokenizer.save_pretrained(work / RESULT_FOLDER)
