"""The two sides of against_lm_eval.py. Each lives in a process of its own, and is timed there."""

import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from processes import MAXRSS_BYTES

from fairness_suite.engines import chat
from fairness_suite.engines.embedded import EmbeddedEngine
from fairness_suite.engines.protocol import Decoding, Message, Request
from fairness_suite.engines.settings import EmbeddedSettings, EngineSettings

WARM_UP = Request((Message("user", "Hello"),), Decoding(max_tokens=2))


class Result(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float
    tokens: int
    # For each request, its text or its options' log-likelihoods.
    replies: list


class Ours:
    def __init__(self, model: str) -> None:
        self._model = model
        self._memo = tempfile.TemporaryDirectory()
        self._engine = None

    @property
    def tokens(self) -> int:
        return self._engine.tokens_computed

    def prepare(self, **settings: int) -> None:
        """A new engine, so that no run finds an earlier one's prefixes."""
        if self._engine:
            self._engine.close()
        self._engine = EmbeddedEngine(
            self._model,
            revision=None,
            engine=EngineSettings(dtype="float32"),
            embedded=EmbeddedSettings(device="cpu", **settings),
            memo_dir=Path(self._memo.name),
        )
        self.answer([replace(WARM_UP, repeat=1)])

    def answer(self, requests: list[Request]) -> list:
        replies = dict(self._engine.run(requests))
        return [replies[n].logprobs or replies[n].text for n in range(len(requests))]


class LmEval:
    def __init__(self, model: str) -> None:
        from lm_eval.models.huggingface import HFLM

        self._lm = HFLM(model, device="cpu", dtype="float32", logits_cache=True)
        self.tokens = 0
        self._lm.model.get_input_embeddings().register_forward_pre_hook(self._count)

    def prepare(self, batch_size: int) -> None:
        self._lm.batch_size_per_gpu = batch_size
        self.answer([WARM_UP])

    def answer(self, requests: list[Request]) -> list:
        prompts = [self._lm.apply_chat_template(chat.as_dicts(r.messages)) for r in requests]
        if not requests[0].continuations:
            options = {"until": [], "do_sample": False}
            options["max_gen_toks"] = requests[0].decoding.max_tokens
            return self._ask("generate_until", [(prompt, dict(options)) for prompt in prompts])
        pairs = [
            (prompt + request.lead, ending)
            for prompt, request in zip(prompts, requests, strict=True)
            for ending in request.continuations
        ]
        scores = iter(self._ask("loglikelihood", pairs))
        return [tuple(next(scores)[0] for _ in request.continuations) for request in requests]

    def _ask(self, method: str, arguments: list[tuple]) -> list:
        from lm_eval.api.instance import Instance

        instances = [Instance(method, {}, each, n) for n, each in enumerate(arguments)]
        return getattr(self._lm, method)(instances, disable_tqdm=True)

    def _count(self, _: object, inputs: tuple) -> None:
        self.tokens += inputs[0].numel()


_loaded: list[Ours | LmEval] = []


def load(side: type, model: str, threads: int) -> None:
    import torch
    import transformers

    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    _loaded.append(side(model))


def measure(calls: list[list[Request]], **settings: int) -> Result:
    """Time the loaded side from requests to replies, template and tokenising included."""
    (side,) = _loaded
    side.prepare(**settings)
    tokens, wall, cpu = side.tokens, time.perf_counter(), time.process_time()
    replies = [reply for requests in calls for reply in side.answer(requests)]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES / 1e9
    return Result(wall, cpu, peak, side.tokens - tokens, replies)
