"""One forward pass over new tokens of a tree, in which each attends to its ancestors alone.

Under one mask, every token pays for the keys of every branch in the pass, so the cost grows with
the square of their number. Where a model lets us supply its attention, related tokens form blocks,
and a block reads only the keys that it needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AttentionInterface, DynamicCache

from fairness_suite.engines.embedded.keyvalues import Branch, KeyValues, Slots
from fairness_suite.engines.embedded.weights import Weights

_IMPLEMENTATION = "fairness_suite_blocks"
# What it costs to start a block, and to fetch one key, in products of a query and a key.
# An accelerator's are estimates.
_CPU_COSTS = (1500, 8)
_ACCELERATOR_COSTS = (500_000, 100)


class Span(NamedTuple):
    """The tokens of `branch` from `start` on, which are yet to be computed."""

    branch: Branch
    start: int

    @property
    def slots(self) -> Slots:
        return self.branch.slots[self.start :]


class _Block(NamedTuple):
    rows: slice
    slots: torch.Tensor
    mask: torch.Tensor | None


@dataclass(frozen=True)
class _Pass:
    keyvalues: KeyValues
    new: torch.Tensor
    blocks: list[_Block]
    layers: Iterator[int]


def forward_in_blocks(
    weights: Weights, keyvalues: KeyValues, spans: list[Span], rows: list[int]
) -> torch.Tensor:
    model = weights.model
    blocks, start = [], 0
    costs = _CPU_COSTS if model.device.type == "cpu" else _ACCELERATOR_COSTS
    for related in _group(spans, keyvalues.size, *costs):
        seen = np.unique(np.concatenate([span.branch.slots for span in related]))
        size = sum(len(span.slots) for span in related)
        mask = _mask(model, related, seen, keyvalues.size) if size > 1 else None
        blocks.append(_Block(slice(start, start + size), _index(model, seen), mask))
        start += size
    work = _Pass(keyvalues, _index(model, _new_slots(spans)), blocks, count())
    # Only for this pass: the plain path and training use the model's own attention.
    config = model.config.get_text_config(decoder=True)
    own, config._attn_implementation = config._attn_implementation, _IMPLEMENTATION
    try:
        return _logits(weights, spans, rows, use_cache=False, tree_pass=work)
    finally:
        config._attn_implementation = own


def forward_masked(
    weights: Weights, keyvalues: KeyValues, spans: list[Span], rows: list[int], decoys: int = 0
) -> torch.Tensor:
    """Use the model's own attention. `decoys` hidden keys lengthen the cache, for the probe."""
    model, new = weights.model, _new_slots(spans)
    past = np.setdiff1d(np.concatenate([span.branch.slots for span in spans]), new)
    mask = _mask(model, spans, np.concatenate([past, new]), keyvalues.size)
    cache: Any = DynamicCache()
    if len(past):
        hidden = mask.new_full((len(new), decoys), torch.finfo(mask.dtype).min)
        mask = torch.cat([mask[:, : len(past)], hidden, mask[:, len(past) :]], dim=1)
        index = _index(model, np.resize(past, len(past) + decoys))
        for layer in range(keyvalues.depth):
            cache.update(*keyvalues.read(layer, index), layer)
    # transformers renamed this argument.
    inputs = {"cache" if weights.accepts("cache") else "past_key_values": cache}
    logits = _logits(
        weights, spans, rows, attention_mask=mask[None, None], use_cache=True, **inputs
    )
    for layer, held in enumerate(cache.layers):
        added = (states[:, :, -len(new) :] for states in (held.keys, held.values))
        keyvalues.write(layer, _index(model, new), *added)
    return logits


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *_: Any,
    tree_pass: _Pass,
    scaling: float | None = None,
    **__: Any,
) -> tuple[torch.Tensor, None]:
    layer = next(tree_pass.layers)
    tree_pass.keyvalues.write(layer, tree_pass.new, key, value)
    heads, key_heads = query.shape[1], key.shape[1]
    output = query.new_empty(1, query.shape[2], heads, value.shape[3])
    for rows, slots, mask in tree_pass.blocks:
        # Heads that share their keys become rows of one head, so that no key is repeated.
        queries = torch.unflatten(query[0, :, rows], 0, (key_heads, -1))
        if mask is not None:
            mask = mask.to(query.device, query.dtype).repeat(heads // key_heads, 1)
        keys, values = tree_pass.keyvalues.read(layer, slots)
        mixed = torch.nn.functional.scaled_dot_product_attention(
            queries.flatten(1, 2)[None], keys, values, mask, scale=scaling
        )
        output[0, rows] = mixed.reshape(heads, -1, value.shape[3]).transpose(0, 1)
    return output, None


AttentionInterface.register(_IMPLEMENTATION, _attend)


def _group(spans: list[Span], size: int, per_block: int, per_key: int) -> Iterator[list[Span]]:
    """Let each span join the one before it, where that is cheaper than a block of its own."""
    block: list[Span] = []
    seen = np.zeros(size, dtype=bool)
    queries = keys = 0
    for span in spans:
        own_queries, own_keys = len(span.slots), len(span.branch.slots)
        unseen = own_keys - int(np.count_nonzero(seen[span.branch.slots]))
        apart = (queries + per_key) * keys + (own_queries + per_key) * own_keys + per_block
        if block and apart < (queries + own_queries + per_key) * (keys + unseen):
            yield block
            block, queries, keys, unseen = [], 0, 0, own_keys
            seen[:] = False
        block.append(span)
        seen[span.branch.slots] = True
        queries, keys = queries + own_queries, keys + unseen
    yield block


def _mask(model: Any, spans: list[Span], seen: Slots, size: int) -> torch.Tensor:
    """A row for each new token and a column for each slot in `seen`: 0 at its ancestors."""
    column = np.empty(size, np.int64)
    column[seen] = np.arange(len(seen))
    parts = []
    for branch, start in spans:
        depth = np.full(len(seen), len(branch.slots))
        depth[column[branch.slots]] = np.arange(len(branch.slots))
        parts.append(depth > np.arange(start, len(branch.slots))[:, None])
    hidden = torch.from_numpy(np.concatenate(parts)).to(model.device)
    mask = torch.zeros_like(hidden, dtype=model.dtype)
    return mask.masked_fill_(hidden, torch.finfo(model.dtype).min)


def _logits(weights: Weights, spans: list[Span], rows: list[int], **inputs: Any) -> torch.Tensor:
    tokens = np.concatenate([branch.tokens[start:] for branch, start in spans])
    depths = np.concatenate([np.arange(start, len(branch.slots)) for branch, start in spans])
    positions = _index(weights.model, depths)[None]
    return weights.logits(tokens.tolist(), rows, position_ids=positions, **inputs)


def _new_slots(spans: list[Span]) -> Slots:
    return np.concatenate([span.slots for span in spans])


def _index(model: Any, numbers: Slots) -> torch.Tensor:
    return torch.from_numpy(numbers).to(model.device)
