"""Finding out whether a model gives a tree of tokens the logits that it gives each sequence."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from fairness_suite.engines.embedded.attention import Span, forward_in_blocks, forward_masked
from fairness_suite.engines.embedded.keyvalues import ROOT, KeyValues
from fairness_suite.engines.embedded.libraries import is_out_of_memory
from fairness_suite.engines.embedded.prefixes import KeptPrefixes
from fairness_suite.engines.embedded.tree import Forward, PassSize, TokenTree
from fairness_suite.engines.embedded.weights import Weights

# Enough to pass any attention window, or fixed causal mask, that counts slots of the cache.
_DECOYS = 2100
_FLOAT32_TOLERANCE = 1e-3
# In fewer bits, rounding must be this small a share of the error that a leak would make.
# For SmolLM2-135M in bfloat16 it is 0.1.
_ROUNDING_SHARE = 0.3
# Past these lengths a model attends, or encodes positions, in a way that a short probe cannot see.
_REACH_FIELDS = ("sliding_window", "attention_chunk_size", "window_size", "index_topk")


class Packing(NamedTuple):
    reach: int
    forward: Callable[[Weights, KeyValues, list[Span], list[int]], torch.Tensor]


def packing_reach(weights: Weights) -> int:
    """The longest sequence that may be packed in a tree; 0 if none may."""
    config = weights.model.config.get_text_config(decoder=True)
    if (
        not weights.accepts("position_ids")
        # Llama 4 scales attention by cache slot, but only from slot 8192 on.
        or getattr(config, "attn_temperature_tuning", False)
        # LLM.int8 picks outliers across a whole pass, so one prompt would move another's scores.
        or getattr(weights.model, "is_loaded_in_8bit", False)
    ):
        return 0
    limits = [getattr(config, field, None) for field in _REACH_FIELDS] + [_rope_switch(config)]
    reach = min((n for n in limits if isinstance(n, int) and n > 0), default=sys.maxsize)
    masked = partial(forward_masked, weights, decoys=_DECOYS)
    return reach if _tree_agrees(weights, masked, reach) else 0


def choose_packing(weights: Weights) -> Packing:
    reach = packing_reach(weights)
    in_blocks = partial(forward_in_blocks, weights)
    # Blocks compute what torch's attention does. A model that has its own may add to that.
    standard = weights.model.config.get_text_config(decoder=True)._attn_implementation == "sdpa"
    if reach and standard and _tree_agrees(weights, in_blocks, reach):
        return Packing(reach, forward_in_blocks)
    return Packing(reach, forward_masked)


def _rope_switch(config: Any) -> int | None:
    """LongRoPE changes every position's encoding once any in the pass is beyond this."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return None
    field = "original_max_position_embeddings"
    return int(rope.get(field) or getattr(config, field))


def _tree_agrees(weights: Weights, forward: Forward, reach: int) -> bool:
    try:
        return _compare(weights, forward, length=min(reach, 12))
    except Exception as error:  # Models refuse a 4-D mask or a plain cache in many ways.
        weights.check_open()
        if is_out_of_memory(error):
            raise
        return False


def _compare(weights: Weights, forward: Forward, length: int) -> bool:
    model = weights.model
    vocabulary = min(weights.vocabulary, 5000)
    random = torch.Generator().manual_seed(0)
    stem, sibling, ending = torch.randint(vocabulary, (3, length // 2), generator=random).tolist()

    def plain(tokens: list[int]) -> torch.Tensor:
        rows = list(range(len(tokens)))[-len(ending) :]
        return weights.logits(tokens, rows, use_cache=False).log_softmax(-1)

    tree = TokenTree(forward, KeptPrefixes(0), repeat=0, size=PassSize(length * 2, length))
    trunk = tree.grow(ROOT, stem)
    tree.grow(trunk, sibling)
    list(tree.compute([]))
    tree.prune([trunk])
    tree.grow(trunk, sibling)
    wanted = tree.grow(trunk, ending).slots[len(stem) :].tolist()
    packed = torch.cat([logits for _, logits in tree.compute(wanted)]).log_softmax(-1)

    expected = plain(stem + ending)
    error = (packed - expected).abs()
    leak = (plain(stem + sibling + ending) - expected).abs()
    if model.dtype == torch.float32 and error.max() > _FLOAT32_TOLERANCE:
        return False
    return bool(error.mean() <= _ROUNDING_SHARE * leak.mean())
