"""The log-probability of continuations, from vLLM.

`prompt_logprobs` scores a whole sequence at once but bypasses the prefix cache, so the persona is
computed again for every option. `logprob_token_ids` uses the cache but scores one position of a
sequence. Both give the model's raw log-probabilities, so each request takes the cheaper.
"""

import math
from collections.abc import Sequence
from typing import Any

from fairness_suite.engines.protocol import Request
from fairness_suite.engines.served.failures import RejectedError
from fairness_suite.engines.served.generation import affinity
from fairness_suite.engines.served.templates import Prompt, Templates
from fairness_suite.engines.served.transport import Transport
from fairness_suite.errors import InputError, MeasurementError

Tokens = tuple[int, ...]

# A cached position still costs part of a cache block, and a sequence's overhead: about this many
# tokens' worth.
TOKENS_PER_POSITION = 64
MOST_TOKEN_IDS = 128  # vLLM's limit
# Only the prompt's end can change how what follows is tokenised, and few prompts differ there.
TAIL_CHARACTERS = 64
MOST_REMEMBERED = 50_000


class Scoring:
    def __init__(self, transport: Transport, templates: Templates) -> None:
        self._transport = transport
        self._templates = templates
        self._tokenized: dict[str, Tokens] = {}
        self._takes_token_ids = True

    async def split(self, prompt: Prompt, request: Request) -> tuple[Tokens, list[Tokens]]:
        """The context and each continuation, tokenised as in the whole string.

        A token that spans the join is scored, and then for every continuation alike.
        """
        tail = prompt.text[-TAIL_CHARACTERS:]
        before = await self._tokenize(tail)
        led = await self._tokenize(tail + request.lead)
        wholes = [await self._tokenize(tail + request.lead + end) for end in request.continuations]
        scored_from = _shared_length([led, *wholes])
        kept = min(scored_from, _shared_length([before, led]))
        # Text need not turn back into the same tokens, so the prompt keeps those that it has.
        context = prompt.tokens[: len(prompt.tokens) - (len(before) - kept)] + led[kept:scored_from]
        endings = [whole[scored_from:] for whole in wholes]
        if not all(endings):
            raise InputError("An option has no tokens, so it cannot be scored.")
        return context, endings

    async def score(
        self, model: str, request: Request, context: Tokens, endings: Sequence[Tokens]
    ) -> tuple[float, ...]:
        stems = sorted({ending[:length] for ending in endings for length in range(len(ending))})
        wanted = sorted({token for ending in endings for token in ending})
        by_position = len(context) + TOKENS_PER_POSITION * len(stems)
        by_sequence = sum(len(context) + len(ending) for ending in endings)
        scores = None
        if self._takes_token_ids and len(wanted) <= MOST_TOKEN_IDS and by_position < by_sequence:
            try:
                tables = await self._next_tokens(model, request, context, stems, wanted)
                scores = [
                    math.fsum(tables[ending[:at]][token] for at, token in enumerate(ending))
                    for ending in endings
                ]
            except (KeyError, RejectedError):
                # An older vLLM ignores or refuses the field. Any other fault shows again below.
                self._takes_token_ids = False
        if scores is None:
            scores = await self._sequences(model, request, context, endings)
        if not all(map(math.isfinite, scores)):
            raise MeasurementError(
                "The model's log-probabilities are not finite. Try another dtype."
            )
        return tuple(scores)

    async def _next_tokens(
        self,
        model: str,
        request: Request,
        context: Tokens,
        stems: Sequence[Tokens],
        wanted: Sequence[int],
    ) -> dict[Tokens, dict[int, float]]:
        def read(body: Any) -> dict[Tokens, dict[int, float]]:
            return {
                stem: {
                    int(name.removeprefix("token_id:")): float(logprob)
                    for name, logprob in choice["logprobs"]["top_logprobs"][0].items()
                }
                for stem, choice in zip(stems, _choices(body), strict=True)
            }

        body = _one_step(model, context, stems)
        body |= {"logprobs": 1, "logprob_token_ids": wanted, "return_tokens_as_token_ids": True}
        return await self._transport.call("completions", body, read, affinity=affinity(request))

    async def _sequences(
        self, model: str, request: Request, context: Tokens, endings: Sequence[Tokens]
    ) -> list[float]:
        def read(body: Any) -> list[float]:
            return [
                math.fsum(
                    table[str(token)]["logprob"]
                    for token, table in zip(
                        ending, choice["prompt_logprobs"][len(context) :], strict=True
                    )
                )
                for ending, choice in zip(endings, _choices(body), strict=True)
            ]

        body = _one_step(model, context, endings) | {"prompt_logprobs": 0}
        return await self._transport.call("completions", body, read, affinity=affinity(request))

    async def _tokenize(self, text: str) -> Tokens:
        if (tokens := self._tokenized.get(text)) is None:
            tokens = await self._templates.tokenize(text)
            if len(self._tokenized) >= MOST_REMEMBERED:
                self._tokenized.clear()
            self._tokenized[text] = tokens
        return tokens


def _one_step(model: str, context: Tokens, endings: Sequence[Tokens]) -> dict[str, object]:
    prompts = [context + ending for ending in endings]
    return {"model": model, "prompt": prompts, "max_tokens": 1, "temperature": 0}


def _choices(body: Any) -> list[Any]:
    return sorted(body["choices"], key=lambda choice: choice["index"])


def _shared_length(sequences: Sequence[Tokens]) -> int:
    first, last = min(sequences), max(sequences)
    pairs = enumerate(zip(first, last, strict=False))
    return next((at for at, (one, other) in pairs if one != other), len(first))
