"""The log-probability of each continuation."""

import math
from collections import defaultdict
from collections.abc import Iterator

import torch

from fairness_suite.engines.embedded.keyvalues import ROOT, Branch
from fairness_suite.engines.embedded.prompts import Job, describe, shared_length
from fairness_suite.engines.embedded.tree import TokenTree
from fairness_suite.engines.embedded.weights import Weights
from fairness_suite.engines.protocol import Reply
from fairness_suite.errors import MeasurementError

# Work in short steps, each giving the replies that it finished.
Steps = Iterator[list[tuple[int, Reply]]]

_ROWS_AT_ONCE = 16


def not_finite(job: Job) -> MeasurementError:
    return MeasurementError(
        f"The model gave NaN or infinite scores for {describe(job.request)}. Its weights may be "
        "damaged; if they are in float16, set engine.dtype = 'bfloat16' or 'float32'."
    )


def score_packed(tree: TokenTree, jobs: list[Job]) -> Steps:
    """`jobs` are sorted by their tokens, so each shares the most with the one before it."""
    context = ROOT
    batch: list[tuple[Job, list[float]]] = []
    # For each slot, the tokens that follow it, and the total that each belongs to.
    readers: dict[int, list[tuple[int, list[float], int]]] = defaultdict(list)
    for job in jobs:
        context = tree.graft(context, job.context)
        totals = [0.0] * len(job.endings)
        batch.append((job, totals))
        for option, branch in _grow_endings(tree, context, job):
            slots = branch.slots[len(job.context) - 1 :].tolist()
            for slot, token in zip(slots, job.endings[option].tolist(), strict=True):
                readers[slot].append((token, totals, option))
        if not tree.full and job is not jobs[-1]:
            continue
        for slots, logits in tree.compute(readers):
            reads = [(row, *read) for row, slot in enumerate(slots) for read in readers[slot]]
            values = _logprobs(logits, [read[0] for read in reads], [read[1] for read in reads])
            for (_, _, sums, option), value in zip(reads, values, strict=True):
                sums[option] += value
            yield []
        tree.prune([context])
        for finished in batch:
            yield [_reply(*finished)]
        batch.clear()
        readers.clear()


def score_plain(weights: Weights, jobs: list[Job]) -> Steps:
    """One whole sequence in each pass, which is sound for any causal model."""
    for job in jobs:
        totals = []
        computed = None
        for ending in job.endings:
            tokens = job.context.tolist() + ending[:-1].tolist()
            # Options of one token each, such as letters, are all read from one pass.
            if tokens != computed:
                rows = list(range(len(job.context) - 1, len(tokens)))
                computed, logits = tokens, weights.logits(tokens, rows, use_cache=False)
            totals.append(sum(_logprobs(logits, list(range(len(ending))), ending.tolist())))
        yield [_reply(job, totals)]


def _grow_endings(tree: TokenTree, context: Branch, job: Job) -> Iterator[tuple[int, Branch]]:
    """Add each ending but for its last token, which is only predicted."""
    branch, start = context, len(job.context)
    for option in sorted(range(len(job.endings)), key=lambda i: job.endings[i].tobytes()):
        tokens = job.endings[option][:-1]
        shared = shared_length(branch.tokens[start:], tokens)
        branch = tree.grow(branch.head(start + shared), tokens[shared:])
        yield option, branch


def _logprobs(logits: torch.Tensor, rows: list[int], tokens: list[int]) -> list[float]:
    if not rows:
        return []
    # A few rows at a time stay in the processor's cache, and need no second table of this size.
    totals = torch.cat([part.logsumexp(-1) for part in torch.split(logits, _ROWS_AT_ONCE)])
    return (logits[rows, tokens] - totals[rows]).tolist()


def _reply(job: Job, totals: list[float]) -> tuple[int, Reply]:
    if not all(map(math.isfinite, totals)):
        raise not_finite(job)
    return job.index, Reply(
        logprobs=tuple(totals), prompt_tokens=len(job.context), adaptations=job.adaptations
    )
