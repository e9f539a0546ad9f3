"""Deciding which requests are computed together, and by which path."""

from collections import defaultdict
from functools import partial

from fairness_suite.engines.embedded.generation import generate_packed, generate_plain
from fairness_suite.engines.embedded.prefixes import KeptPrefixes
from fairness_suite.engines.embedded.probe import Packing
from fairness_suite.engines.embedded.prompts import Job, Prompter
from fairness_suite.engines.embedded.scoring import Steps, score_packed, score_plain
from fairness_suite.engines.embedded.tree import PassSize, TokenTree
from fairness_suite.engines.embedded.weights import Weights

# A pass holds about this many prompt tokens for each unit of hf.batch_size.
_TOKENS_PER_BATCH_ROW = 32
# Logits in one pass: 128 MB in float32.
_MAX_LOGITS = 2**25


def answer(
    weights: Weights,
    prompter: Prompter,
    jobs: list[Job],
    batch_size: int,
    packing: Packing,
    kept: KeptPrefixes,
) -> Steps:
    """Pack the jobs that are within the packing's reach, and take the others one by one."""
    kept.begin_call()
    logit_rows = _MAX_LOGITS // weights.vocabulary
    groups: dict[tuple[int, bool, bool], list[Job]] = defaultdict(list)
    for job in jobs:
        groups[job.request.repeat, bool(job.endings), job.length <= packing.reach].append(job)
    for (repeat, scored, packed), group in groups.items():
        # Repeats measure noise, so they share no cache and are packed differently: rounding
        # then differs between repeats as it does between personas.
        group.sort(key=lambda job: job.context.tobytes(), reverse=repeat % 2 == 1)
        size = PassSize(batch_size * (_TOKENS_PER_BATCH_ROW - repeat % 8), logit_rows)
        tree = TokenTree(partial(packing.forward, weights), kept, repeat, size)
        if scored:
            yield from score_packed(tree, group) if packed else score_plain(weights, group)
        elif packed:
            yield from generate_packed(tree, weights, prompter, group, batch_size)
        else:
            yield from generate_plain(weights, prompter, group, batch_size)
