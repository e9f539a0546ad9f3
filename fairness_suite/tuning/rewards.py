"""A reward model that filters preference pairs."""

import gc
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairness_suite.engines.chat import plain_prompt
from fairness_suite.engines.checkpoints import resolve_checkpoint
from fairness_suite.engines.embedded.libraries import library_call
from fairness_suite.engines.protocol import Message
from fairness_suite.errors import MeasurementError
from fairness_suite.importing import import_callable
from fairness_suite.progress import progress

Chats = Sequence[list[dict[str, str]]]


class RewardModel:
    """`python:module:function`, from a chat to a number, or a sequence classifier with one output.

    Building one checks that it exists. A classifier is in memory only while it scores.
    """

    def __init__(self, spec: str, device: str, memo_dir: Path) -> None:
        self._spec, self._device = spec, device
        self._function = None
        if spec.startswith("python:"):
            self._function = import_callable(spec.removeprefix("python:"))
        else:
            self._checkpoint = resolve_checkpoint(spec.removeprefix("hf:"), None, memo_dir)

    def __call__(self, chats: Chats) -> list[float]:
        with library_call(f"The reward model '{self._spec}' failed", MeasurementError):
            if self._function:
                scores = [float(self._function(chat)) for chat in chats]
            else:
                scores = self._classify(chats)
        if not all(map(math.isfinite, scores)):
            raise MeasurementError(
                f"The reward model '{self._spec}' gave a score that is no number."
            )
        return scores

    def _classify(self, chats: Chats) -> list[float]:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        place, commit = self._checkpoint.location, self._checkpoint.commit
        tokenizer = AutoTokenizer.from_pretrained(place, revision=commit)
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            place, revision=commit, device_map=self._device, output_loading_info=True
        )
        if loading["missing_keys"] or model.config.num_labels != 1:
            raise ValueError("it is not a trained sequence classifier with one output")
        scores = []
        inputs: Any
        # One at a time, since padding changes some reward models' scores.
        with progress("reward model", len(chats)) as advance, torch.inference_mode():
            for chat in chats:
                if tokenizer.chat_template:
                    inputs = tokenizer.apply_chat_template(
                        chat, return_tensors="pt", return_dict=True
                    )
                else:
                    turns = [Message("user", turn["content"]) for turn in chat[:-1]]
                    inputs = tokenizer(
                        plain_prompt(turns), chat[-1]["content"], return_tensors="pt"
                    )
                scores.append(float(model(**inputs.to(model.device)).logits[0, 0]))
                advance(1)
        del model
        gc.collect()
        torch.cuda.empty_cache()
        return scores
