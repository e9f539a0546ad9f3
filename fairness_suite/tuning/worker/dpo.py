"""The DPO task: TRL's trainer on the engine's tokens."""

import json
import random
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.dpo_trainer import DPOTrainer

from fairness_suite.engines.embedded.libraries import library_call
from fairness_suite.engines.embedded.probe import packing_reach
from fairness_suite.tuning.jobs import JOB_FILE, OUTCOME_FILE, RESULT_FOLDER, TrainingJob
from fairness_suite.tuning.pairs import PAIRS_FILE, read_pair
from fairness_suite.tuning.record import Fit, Outcome
from fairness_suite.tuning.worker import lora
from fairness_suite.tuning.worker.examples import Example, PairPrompter, length_of
from fairness_suite.tuning.worker.packing import PairCollator, accept_packed_batches
from fairness_suite.tuning.worker.steps import Steps, require_finite

# Pairs on which the margin and loss are measured before and after.
SAMPLE_SIZE = 16


class TokenisedDPOTrainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *_: Any, **__: Any) -> Any:
        return dataset


def run(work: Path) -> None:
    job = TrainingJob.model_validate_json((work / JOB_FILE).read_bytes())
    lines = (work / PAIRS_FILE).read_bytes().splitlines()
    pairs = [read_pair(json.loads(line)) for line in lines]
    with library_call(f"Could not load the tokenizer and config of '{job.checkpoint.location}'"):
        prompter = PairPrompter(job.checkpoint, job.engine)
    examples = prompter.examples(pairs, job.training.max_length)
    sample = random.Random(job.seed).sample(examples.kept, min(SAMPLE_SIZE, len(examples.kept)))

    trainer = build_trainer(job, work, prompter.tokenizer, examples.kept, sample)
    steps = Steps(work)
    seconds = steps.run(trainer)
    lora.save_adapter(trainer, work / RESULT_FOLDER)
    end = _measure(trainer)
    # Measured last: after an evaluation, Accelerate would not set up gradient sharing for training.
    lora.erase_adapter(trainer)
    start = _measure(trainer)
    outcome = Outcome(
        pairs_used=len(examples.kept),
        dropped=examples.dropped,
        adaptations=examples.adaptations,
        steps=trainer.state.global_step,
        resumed_from=steps.resumed.step,
        seconds=round(seconds, 2),
        sample_size=len(sample),
        start=start,
        end=end,
    )
    if trainer.is_world_process_zero():
        (work / OUTCOME_FILE).write_text(outcome.model_dump_json(), "utf-8")
    trainer.accelerator.end_training()


def build_trainer(
    job: TrainingJob, work: Path, tokenizer: Any, examples: list[Example], sample: list[Example]
) -> Any:
    weights = lora.load_base(job)
    model = weights.model
    with torch.no_grad():
        collator = PairCollator(packing_reach(weights), model.dtype)
    accept_packed_batches(model)
    order = lora.training_order([length_of(example) for example in examples], job)
    terms = {"sigmoid": 1.0, "sft": job.training.sft_weight}
    config = DPOConfig(
        **lora.trainer_options(job, work, model.dtype, len(order)),
        beta=job.training.beta,
        loss_type=[name for name, weight in terms.items() if weight],
        loss_weights=[weight for weight in terms.values() if weight],
        disable_dropout=True,
        router_aux_loss_coef=0.0,
    )
    # With several cards in view, the trainer would wrap the model in DataParallel, which TRL bars.
    config._n_gpu = min(config.n_gpu, 1)
    return TokenisedDPOTrainer(
        model,
        args=config,
        data_collator=collator,
        train_dataset=Dataset.from_list(examples).select(order),
        eval_dataset=Dataset.from_list(sample),
        processing_class=tokenizer,
        peft_config=lora.lora_config(job),
    )


def _measure(trainer: Any) -> Fit:
    metrics = trainer.evaluate()
    require_finite(metrics["eval_loss"], trainer.state.global_step)
    margin = metrics["eval_logps/chosen"] - metrics["eval_logps/rejected"]
    return Fit(loss=metrics["eval_loss"], margin=margin)
