"""Many sequences as one tree of tokens, so that the model computes each shared prefix once.

The tree's nodes are packed into a single row of input. Each node has its depth as its position
and an attention mask that shows it only its ancestors, so it gets the logits of its own sequence.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache

from fairness_suite.engines.embedded.prompts import Tokens, shared_length
from fairness_suite.engines.embedded.weights import Weights

# Rows of logits in one pass. With a vocabulary of 250,000 they take 128 MB.
_MAX_LOGIT_ROWS = 128


class Branch(NamedTuple):
    """A sequence from the root: its tokens, and the number of the node that holds each."""

    tokens: Tokens
    nodes: NDArray[np.int64]

    def head(self, length: int) -> "Branch":
        return Branch(self.tokens[:length], self.nodes[:length])

    @property
    def tip(self) -> int:
        return int(self.nodes[-1])


ROOT = Branch(np.empty(0, np.int32), np.empty(0, np.int64))


class TokenTree:
    def __init__(self, weights: Weights, pass_tokens: int) -> None:
        self._weights = weights
        self._pass_tokens = pass_tokens
        self._cache: Any = DynamicCache()
        # The node in each slot of the cache, ascending.
        self._slots = ROOT.nodes
        # Nodes not yet computed, each as its branch and its depth there.
        self._pending: list[tuple[Branch, int]] = []
        self._next_node = 0

    @property
    def full(self) -> bool:
        return len(self._pending) >= self._pass_tokens

    def grow(self, stem: Branch, tokens: Tokens | Sequence[int]) -> Branch:
        """Add `tokens` after `stem`."""
        nodes = self._new_nodes(len(tokens))
        branch = Branch(
            np.concatenate([stem.tokens, np.asarray(tokens, np.int32)]),
            np.concatenate([stem.nodes, nodes]),
        )
        self._pending += [(branch, depth) for depth in range(len(stem.nodes), len(branch.nodes))]
        return branch

    def graft(self, neighbour: Branch, tokens: Tokens) -> Branch:
        """Add a sequence, sharing what it can with `neighbour`. Its tip is always a new node."""
        shared = shared_length(neighbour.tokens, tokens[:-1])
        return self.grow(neighbour.head(shared), tokens[shared:])

    def compute(self, wanted: Iterable[int]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Run the pending nodes. After each pass, yield its `wanted` nodes and their logits."""
        pending, self._pending = self._pending, []
        first = self._next_node - len(pending)
        rows = sorted(node - first for node in wanted)
        # Equal passes, so that a few tokens over the size do not cost a pass of their own.
        size = -(-len(pending) // max(1, round(len(pending) / self._pass_tokens)))
        start = 0
        while start < len(pending):
            stop = start + size
            if len(rows) > _MAX_LOGIT_ROWS:
                stop = min(stop, rows[_MAX_LOGIT_ROWS])
            due = [row for row in rows if row < stop]
            logits = self._forward(pending[start:stop], [row - start for row in due])
            yield [first + row for row in due], logits
            start, rows = stop, rows[len(due) :]

    def prune(self, keep: Iterable[Branch]) -> None:
        """Forget every computed node that is on none of the branches."""
        kept = np.flatnonzero(np.isin(self._slots, np.concatenate([b.nodes for b in keep])))
        self._gather(kept)
        self._slots = self._slots[kept]

    def add_decoys(self, count: int) -> None:
        """Lengthen the cache with entries that no branch sees, as a large tree would."""
        self._gather(np.arange(len(self._slots) + count) % len(self._slots))
        self._slots = np.concatenate([self._slots, self._new_nodes(count)])

    def _new_nodes(self, count: int) -> NDArray[np.int64]:
        self._next_node += count
        return np.arange(self._next_node - count, self._next_node, dtype=np.int64)

    def _gather(self, slots: NDArray[np.int64]) -> None:
        for layer in self._cache.layers:
            if layer.is_initialized:
                index = torch.from_numpy(slots).to(layer.keys.device)
                layer.keys = layer.keys.index_select(-2, index)
                layer.values = layer.values.index_select(-2, index)

    def _forward(self, nodes: list[tuple[Branch, int]], rows: list[int]) -> torch.Tensor:
        self._slots = np.concatenate([self._slots, [b.nodes[depth] for b, depth in nodes]])
        hidden = np.ones((len(nodes), len(self._slots)), dtype=bool)
        previous = None
        for row, (branch, depth) in enumerate(nodes):
            if branch is not previous:
                previous, slots = branch, np.searchsorted(self._slots, branch.nodes)
            hidden[row, slots[: depth + 1]] = False
        model = self._weights.model
        mask = torch.zeros(hidden.shape, dtype=model.dtype, device=model.device)
        mask.masked_fill_(torch.from_numpy(hidden).to(model.device), torch.finfo(model.dtype).min)
        # transformers renamed this argument.
        cache_argument = "cache" if self._weights.accepts("cache") else "past_key_values"
        return self._weights.logits(
            [int(branch.tokens[depth]) for branch, depth in nodes],
            rows,
            position_ids=torch.tensor([[depth for _, depth in nodes]], device=model.device),
            attention_mask=mask[None, None],
            use_cache=True,
            **{cache_argument: self._cache},
        )
