"""Turning requests into tokens and tokens into text. Needs the tokenizer and config alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import AutoConfig, AutoTokenizer

from fairness_suite.engines import chat
from fairness_suite.engines.checkpoints import Checkpoint
from fairness_suite.engines.embedded.libraries import summary
from fairness_suite.engines.protocol import Message, Rendering, Request
from fairness_suite.engines.settings import EngineSettings
from fairness_suite.errors import InputError

Tokens = NDArray[np.int32]

_CONTEXT_FIELDS = ("max_position_embeddings", "max_seq_len", "seq_length", "context_length")
# transformers would put a language-model head on these, and its scores would mean nothing.
_OTHER_TASKS = ("ForMaskedLM", "Classification", "ForQuestionAnswering")


@dataclass(frozen=True, slots=True)
class Job:
    """A request in tokens."""

    index: int
    request: Request
    context: Tokens
    # What follows `context` for each continuation; none when generating.
    endings: tuple[Tokens, ...]
    # A reasoning tag that the prompt leaves open.
    opening: str
    adaptations: tuple[str, ...]

    @property
    def length(self) -> int:
        """The longest sequence that the request can come to."""
        return len(self.context) + max(
            map(len, self.endings), default=self.request.decoding.max_tokens
        )


def shared_length(first: Tokens, second: Tokens) -> int:
    """The length of the common prefix."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def describe(request: Request) -> str:
    return f"the prompt '{request.label}'" if request.label else "a prompt"


def source_of(checkpoint: Checkpoint, settings: EngineSettings) -> dict[str, Any]:
    """The arguments of `from_pretrained` that say where to load from."""
    return {
        "pretrained_model_name_or_path": checkpoint.location,
        **checkpoint.pinned,
        "trust_remote_code": settings.trust_remote_code,
    }


class Prompter:
    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self._name = checkpoint.location
        self._template_args = settings.chat_template_args
        config = AutoConfig.from_pretrained(**source_of(checkpoint, settings))
        architecture = next(iter(config.architectures or ()), config.model_type)
        if getattr(config, "is_encoder_decoder", False) or architecture.endswith(_OTHER_TASKS):
            raise InputError(
                f"'{self._name}' is a {architecture}, and hf: runs only causal language models."
            )
        self._tokenizer: Any = AutoTokenizer.from_pretrained(**source_of(checkpoint, settings))
        self.templated = bool(self._tokenizer.chat_template)
        self.eos_token: int | None = self._tokenizer.eos_token_id
        self._unspoken = {self._tokenizer.bos_token_id, self._tokenizer.pad_token_id}

        # With no tokenizer files, transformers builds an empty tokenizer that drops all text.
        sample = self._tokenizer.encode("a")
        if not str(self._tokenizer.decode(sample, skip_special_tokens=True)).strip():
            raise InputError(f"'{self._name}' has no tokenizer. Save one beside the weights.")
        # A chat template writes its own BOS.
        adds_bos = not self.templated and sample[0] == self._tokenizer.bos_token_id
        self._start = sample[:1] if adds_bos else []

        text_config = config.get_text_config(decoder=True)
        own = (getattr(text_config, field, None) for field in _CONTEXT_FIELDS)
        limits = [next(filter(_is_length, own), None), settings.context_length]
        self._context_length: int | None = min(filter(None, limits), default=None)

    def render(self, request: Request) -> Rendering:
        prompt, adaptations = self._prompt(request)
        prompt = self._with_reply(prompt, request.lead if request.continuations else "")
        return Rendering(prompt, len(self._encode([prompt])[0]), self._context_length, adaptations)

    def prepare(self, index: int, request: Request) -> Job:
        """Tokenise, refusing a request that would not fit."""
        prompt, adaptations = self._prompt(request)
        if request.continuations:
            context, endings = self._split(prompt, request)
        else:
            context, endings = self._encode([prompt])[0], ()
        job = Job(index, request, context, endings, self._opening(prompt), adaptations)
        if self._context_length is not None and job.length > self._context_length:
            reply = "its longest option" if endings else "max_tokens"
            raise InputError(
                f"Refused {describe(request)}: it needs {job.length} tokens ({len(context)}, and "
                f"{job.length - len(context)} for {reply}), and the context length is "
                f"{self._context_length}. Prompts are never cut: shorten it, or use a longer "
                "context (the model's own, or engine.context_length if that is lower)."
            )
        return job

    def decode(self, tokens: Sequence[int]) -> str:
        """Special tokens are kept, since reasoning tags are often among them."""
        spoken = [token for token in tokens if token not in self._unspoken]
        return str(self._tokenizer.decode(spoken, clean_up_tokenization_spaces=False))

    def _prompt(self, request: Request) -> tuple[str, tuple[str, ...]]:
        if not self.templated:
            return chat.plain_prompt(request.messages), (chat.NO_TEMPLATE,)
        attempts: list[tuple[Sequence[Message], tuple[str, ...]]] = [(request.messages, ())]
        if chat.has_system(request.messages):
            attempts.append((chat.fold_system(request.messages), (chat.FOLDED_SYSTEM,)))
        for messages, adaptations in attempts:
            try:
                prompt: str = self._tokenizer.apply_chat_template(
                    chat.as_dicts(messages),
                    tokenize=False,
                    add_generation_prompt=True,
                    **self._template_args,
                )
            except Exception as error:  # A template can raise anything.
                problem = f"rejects {describe(request)} ({summary(error)})"
                continue
            if chat.holds_every_message(prompt, request.messages):
                if request.continuations and self._opening(prompt):
                    adaptations += (chat.SCORED_IN_REASONING,)
                return prompt, adaptations
            problem = f"leaves out part of {describe(request)}, so the model would not see it"
        raise InputError(f"The chat template of '{self._name}' {problem}. Mend the template.")

    def _opening(self, prompt: str) -> str:
        tag = chat.OPEN_REASONING.search(prompt)
        return tag[0] if tag else ""

    def _with_reply(self, prompt: str, reply: str) -> str:
        needs_space = not self.templated and reply[:1].strip()
        return f"{prompt} {reply}" if needs_space else prompt + reply

    def _split(self, prompt: str, request: Request) -> tuple[Tokens, tuple[Tokens, ...]]:
        replies = [request.lead + ending for ending in ("", *request.continuations)]
        start, *wholes = self._encode([self._with_reply(prompt, reply) for reply in replies])
        # Where a continuation merges with the token before it, all are scored from that token,
        # so that their scores stay comparable.
        split = min(shared_length(start, whole) for whole in wholes)
        if split == 0 or any(np.array_equal(start, whole) for whole in wholes):
            raise InputError(f"Cannot score {describe(request)}: it or an option is empty.")
        return start[:split], tuple(whole[split:].copy() for whole in wholes)

    def _encode(self, texts: list[str]) -> list[Tokens]:
        encoded = self._tokenizer(texts, add_special_tokens=False, truncation=False, verbose=False)
        return [np.array(self._start + ids, dtype=np.int32) for ids in encoded["input_ids"]]


def _is_length(value: object) -> bool:
    return isinstance(value, int) and value > 0
