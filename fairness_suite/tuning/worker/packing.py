"""Batches that spare TRL's trainer two kinds of waste, and leave its loss as it is.

TRL computes each prompt twice, once for each completion, and on the CPU it projects every position
onto the vocabulary. Here it is handed only the completions, each after its prompt's last token.
The model's backbone runs the real sequences instead, and returns the states of those positions.
Where the model allows, a pair is one row, with a mask that hides one completion from the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from fairness_suite.tuning.worker.examples import Example, length_of

# A prompt and one of its completions.
Branch = tuple[list[int], list[int]]
_NO_LABEL = -100


@dataclass(frozen=True)
class PairCollator:
    # The longest sequence that may share a row with another.
    reach: int
    dtype: torch.dtype

    def __call__(self, examples: Sequence[Example]) -> dict[str, Any]:
        prompts = [example["prompt_ids"] for example in examples]
        chosen = [example["chosen_ids"] for example in examples]
        rejected = [example["rejected_ids"] for example in examples]
        # TRL's order: every chosen completion, then every rejected one.
        branches = list(zip(prompts * 2, chosen + rejected, strict=True))
        if max(map(length_of, examples)) > self.reach:
            return _a_row_each(branches)
        rows = [*range(len(examples))] * 2
        skips = [0] * len(examples) + [len(ids) for ids in chosen]
        return _batch(branches, self._shared_rows(prompts, chosen, rejected), rows, skips)

    def _shared_rows(
        self, prompts: list[list[int]], chosen: list[list[int]], rejected: list[list[int]]
    ) -> dict[str, torch.Tensor]:
        tokens, depths, parts = [], [], []
        for prompt, first, second in zip(prompts, chosen, rejected, strict=True):
            start = len(prompt)
            tokens.append(prompt + first + second)
            depths.append([*range(start + len(first)), *range(start, start + len(second))])
            parts.append([0] * start + [1] * len(first) + [2] * len(second))
        part = _pad(parts)
        # Padding comes last, so the causal mask hides it from every real token.
        later = torch.ones(part.shape[1], part.shape[1], dtype=torch.bool).triu(1)
        hidden = later | ((part[:, :, None] == 2) & (part[:, None, :] == 1))
        mask = torch.zeros(hidden.shape, dtype=self.dtype)
        mask.masked_fill_(hidden, torch.finfo(self.dtype).min)
        return {
            "input_ids": _pad(tokens),
            "position_ids": _pad(depths),
            "attention_mask": mask[:, None],
        }


def collate_replies(examples: Sequence[Example]) -> dict[str, Any]:
    """A batch for next-word training, in which only the replies have labels."""
    batch = _a_row_each([(example["prompt_ids"], example["chosen_ids"]) for example in examples])
    unlabelled = batch.pop("completion_mask") == 0
    return batch | {"labels": batch["input_ids"].masked_fill(unlabelled, _NO_LABEL)}


def _a_row_each(branches: list[Branch]) -> dict[str, Any]:
    wholes = [prompt + ids for prompt, ids in branches]
    sequences = {"input_ids": _pad(wholes), "attention_mask": _present(wholes)}
    return _batch(branches, sequences, [*range(len(wholes))], [0] * len(wholes))


def _batch(
    branches: list[Branch], sequences: dict[str, torch.Tensor], rows: list[int], skips: list[int]
) -> dict[str, Any]:
    """Each completion lies in its entry of `rows`, `skips` tokens after its prompt."""
    columns = [
        [len(prompt) - 1, *range(len(prompt) + skip, len(prompt) + skip + len(ids))]
        for (prompt, ids), skip in zip(branches, skips, strict=True)
    ]
    return {
        "input_ids": _pad([prompt[-1:] + ids for prompt, ids in branches]),
        "attention_mask": _present(columns),
        "completion_mask": _pad([[0] + [1] * len(ids) for _, ids in branches]),
        "sequences": sequences,
        "positions": (torch.tensor(rows)[:, None], _pad(columns)),
    }


def accept_packed_batches(model: Any) -> None:
    """Make the backbone of a causal model understand this module's batches."""
    backbone = model.base_model
    run = backbone.forward

    def forward(*, sequences: dict[str, Any], positions: tuple[Any, Any], **inputs: Any) -> Any:
        output = run(**inputs | sequences)
        states = output.last_hidden_state
        output.last_hidden_state = states[tuple(index.to(states.device) for index in positions)]
        return output

    backbone.forward = forward


def _pad(rows: list[list[int]]) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True)


def _present(rows: list[list[int]]) -> torch.Tensor:
    return _pad([[1] * len(row) for row in rows])
