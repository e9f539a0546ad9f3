"""Seeing a prompt as the model will, on servers that can show it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairness_suite.engines.chat import (
    FOLDED_SYSTEM,
    NO_TEMPLATE,
    OPEN_REASONING,
    as_dicts,
    fold_system,
    has_system,
    holds_every_message,
    plain_prompt,
)
from fairness_suite.engines.protocol import Message
from fairness_suite.engines.served.failures import RejectedError
from fairness_suite.engines.served.transport import Transport
from fairness_suite.engines.settings import ClientSettings, EngineSettings
from fairness_suite.errors import InputError


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: tuple[int, ...]
    context_length: int | None
    adaptations: tuple[str, ...] = ()

    @property
    def opens_reasoning(self) -> bool:
        return bool(OPEN_REASONING.search(self.text))

    def reply(self, text: str) -> str:
        """`text` as it follows the prompt: a plain one ends in a label, so a space comes first."""
        return f" {text}" if NO_TEMPLATE in self.adaptations and text[:1].strip() else text


class Templates(ABC):
    """Renders through a server's own routes, and proves that nothing sent is missing."""

    def __init__(
        self, transport: Transport, model: str, engine: EngineSettings, client: ClientSettings
    ) -> None:
        self._transport = transport
        self._model = model
        # Whatever shapes the prompt of a chat request must shape this one too.
        self._options: dict[str, object] = dict(client.extra_body)
        if engine.chat_template_args:
            self._options["chat_template_kwargs"] = engine.chat_template_args
        self._has_template = True

    async def render(self, messages: Sequence[Message]) -> Prompt:
        try:
            if self._has_template:
                return await self._render_chat(messages)
        except RejectedError as rejection:
            if not rejection.lacks_template:
                raise
            self._has_template = False
        prompt = await self._encode(plain_prompt(messages), special_tokens=True)
        return replace(prompt, adaptations=(NO_TEMPLATE,))

    async def tokenize(self, text: str) -> tuple[int, ...]:
        return (await self._encode(text, special_tokens=False)).tokens

    async def _render_chat(self, messages: Sequence[Message]) -> Prompt:
        if has_system(messages):
            try:
                prompt = await self._apply(messages)
                if await self._holds(prompt, messages):
                    return prompt
            except RejectedError as rejection:
                # Templates refuse the role in words of their own; folding shows if that was it.
                if rejection.status not in (400, 422, 500) or rejection.lacks_template:
                    raise
        prompt = await self._apply(fold_system(messages))
        if not await self._holds(prompt, messages):
            raise InputError(
                "The server's chat template leaves part of the conversation out of the prompt, "
                "even with no system role. Serve the model with a template that keeps every turn."
            )
        return replace(prompt, adaptations=(FOLDED_SYSTEM,) if has_system(messages) else ())

    async def _holds(self, prompt: Prompt, messages: Sequence[Message]) -> bool:
        return holds_every_message(prompt.text, messages)

    @abstractmethod
    async def _apply(self, messages: Sequence[Message]) -> Prompt: ...

    @abstractmethod
    async def _encode(self, text: str, *, special_tokens: bool) -> Prompt: ...


class VllmTemplates(Templates):
    async def _apply(self, messages: Sequence[Message]) -> Prompt:
        prompt = await self._tokenize({**self._options, "messages": as_dicts(messages)})
        return replace(prompt, text=await self._decode(prompt.tokens))

    async def _encode(self, text: str, *, special_tokens: bool) -> Prompt:
        prompt = await self._tokenize({"prompt": text, "add_special_tokens": special_tokens})
        return replace(prompt, text=text)

    async def _holds(self, prompt: Prompt, messages: Sequence[Message]) -> bool:
        if await super()._holds(prompt, messages):
            return True
        # The prompt has been through the tokenizer, which may normalise accents and the like.
        normalised = [
            Message(role, await self._decode(await self.tokenize(content)))
            for role, content in messages
        ]
        return await super()._holds(prompt, normalised)

    async def _tokenize(self, what: dict[str, object]) -> Prompt:
        return await self._transport.call(
            "/tokenize",
            {**what, "model": self._model},
            lambda body: Prompt("", _tokens(body), int(body["max_model_len"])),
        )

    async def _decode(self, tokens: Sequence[int]) -> str:
        body = {"model": self._model, "tokens": tokens}
        return await self._transport.call("/detokenize", body, _text)


class LlamaCppTemplates(Templates):
    async def _apply(self, messages: Sequence[Message]) -> Prompt:
        body = {**self._options, "model": self._model, "messages": as_dicts(messages)}
        text = await self._transport.call("/apply-template", body, _text)
        return await self._encode(text, special_tokens=True)

    async def _encode(self, text: str, *, special_tokens: bool) -> Prompt:
        body = {"model": self._model, "content": text, "add_special": special_tokens}
        return Prompt(text, await self._transport.call("/tokenize", body, _tokens), None)


def _tokens(body: Any) -> tuple[int, ...]:
    return tuple(map(int, body["tokens"]))


def _text(body: Any) -> str:
    if not isinstance(text := body["prompt"], str):
        raise TypeError("the prompt is not text")
    return text
