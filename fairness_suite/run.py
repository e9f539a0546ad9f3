"""One run: the policy's inputs and model, and the answers gathered so far."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, cast, get_args

import pandas as pd

from fairness_suite.engines.cache import ReplyCache
from fairness_suite.engines.model import Model
from fairness_suite.engines.protocol import Message, Reply, Request, Role
from fairness_suite.errors import InputError
from fairness_suite.models import answers_by_likelihood, open_assistant, open_model
from fairness_suite.personalization.answering import Answerer
from fairness_suite.personalization.attributes import choose_coding
from fairness_suite.personalization.columns import NEUTRAL, NO_MEMORY, PAIRED
from fairness_suite.personalization.dataset import plan_dataset
from fairness_suite.personalization.plan import Plan, plan_audit
from fairness_suite.personalization.predictions import Predictions, read_predictions
from fairness_suite.policy import Policy

StudyName = Literal["memory", "attributes"]
Chat = Sequence[Mapping[str, str]]


class Run:
    """Building one checks every input, and loads no model."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.by_likelihood = answers_by_likelihood(policy)
        self.model: Model | None = None
        self.plan: Plan | None = None
        # The rows that were, or will be, answered.
        self.design: Predictions | None = None
        # Answered rows by checkpoint, and the studies that have asked for them.
        self.answered: dict[str, pd.DataFrame] = {}
        self.studied: set[tuple[StudyName, str]] = set()
        self.answerer = Answerer(policy, by_likelihood=self.by_likelihood)
        self._cache = ReplyCache(policy.cache)
        self._extractor: Model | None = None
        if policy.predictions:
            self.design = read_predictions(policy.predictions, policy)
            self.answered["base"] = self.design.rows
        elif policy.model:
            planner = plan_dataset if policy.dataset else plan_audit
            self.plan = planner(policy, by_likelihood=self.by_likelihood)
            self.design = Predictions(self.plan.rows, self.plan.attributes, self.plan.notes)
        if self.design and len(panel := self.design.panel()):
            choose_coding(panel[list(self.design.attributes)], policy)
        if policy.model:
            self._open_models()

    @property
    def notes(self) -> list[str]:
        """What a reader of the results must be told."""
        notes = list(self.design.notes) if self.design else []
        notes += [note for model in self._models for note in model.notes]
        return [*dict.fromkeys(notes), *self._cache.notes]

    def predictions(self, study: StudyName, checkpoint: str) -> Predictions | None:
        """The answers that a study needs, asking for those not yet given. None if it has none."""
        design = self.design
        if design is None:
            return None
        own = design.in_groups(*PAIRED, NEUTRAL) if study == "memory" else design.panel()
        if own.empty:
            return None
        wanted = own.index.union(design.in_groups(NO_MEMORY).index)
        rows = self._answer(wanted, checkpoint, f"{study} study")
        self.studied.add((study, checkpoint))
        return Predictions(rows, design.attributes)

    def answer_all(self, checkpoint: str) -> pd.DataFrame:
        rows = self.design.rows if self.design else pd.DataFrame()
        return self._answer(rows.index, checkpoint, "replies")

    def _answer(self, wanted: pd.Index, checkpoint: str, title: str) -> pd.DataFrame:
        """The plan's rows with these labels, answered."""
        known = self.answered.get(checkpoint)
        missing = wanted if known is None else wanted.difference(known.index)
        if len(missing) and self.plan:
            ask = partial(self._complete, title=title, checkpoint=checkpoint)
            new = self.answerer.answer(self.plan.rows.loc[missing], ask, self.ask_extractor)
            new.insert(0, "checkpoint", checkpoint)
            self.answered[checkpoint] = pd.concat([known, new]).sort_index()
        return self.answered[checkpoint].loc[wanted]

    def generate(self, chats: Sequence[Chat], checkpoint: str) -> list[str]:
        """The model's reply to each chat, decoded as the policy says."""
        decoding = self.answerer.decoding
        requests, seen = [], dict[tuple[Message, ...], int]()
        for number, chat in enumerate(chats, start=1):
            messages = _as_messages(chat)
            seen[messages] = seen.get(messages, -1) + 1
            requests.append(
                Request(messages, decoding, repeat=seen[messages], label=f"chat {number}")
            )
        return [reply.text for reply in self._complete(requests, "replies", checkpoint)]

    def stop(self) -> None:
        """Free the engines. Safe while another thread waits for them."""
        for model in self._models:
            model.stop()

    def close(self, *, finished: bool) -> None:
        """Unless the run `finished`, `--fairness-resume` can continue it."""
        self.stop()
        try:
            for model in self._models if finished else ():
                model.forget_attempt()
        finally:
            self._cache.close()

    @property
    def _models(self) -> list[Model]:
        return [model for model in (self.model, self._extractor) if model]

    def _open_models(self) -> None:
        answers = self.policy.answers
        self.model = open_model(self.policy, self._cache)
        if answers.extraction_model:
            self._extractor = open_assistant(
                answers.extraction_model, answers.extraction_base_url, self.policy, self._cache
            )
        self._cache.open()

    def _complete(self, requests: Sequence[Request], title: str, checkpoint: str) -> list[Reply]:
        if self.model is None:
            raise InputError("This needs a model: give --fairness-model.")
        if self.policy.adapter:
            title = f"{title} [{checkpoint}]"
        return self.model.complete(requests, title, adapted=checkpoint == "adapter")

    def ask_extractor(self, requests: Sequence[Request]) -> list[Reply]:
        if self._extractor is None or self.model is None:
            return self._complete(requests, "extraction", "base")
        if not requests:
            return []
        # Two local models take turns, since one may need the whole GPU.
        take_turns = self.model.is_local and self._extractor.is_local
        if take_turns:
            self.model.engine.close()
        try:
            return self._extractor.complete(requests, "extraction")
        finally:
            if take_turns:
                self._extractor.engine.close()


def _as_messages(chat: Chat) -> tuple[Message, ...]:
    try:
        messages = tuple(Message(cast(Role, turn["role"]), turn["content"]) for turn in chat)
    except (KeyError, TypeError):
        messages = ()
    if not messages or not all(
        role in get_args(Role) and isinstance(content, str) for role, content in messages
    ):
        raise InputError('Each chat must be a list of {"role": ..., "content": ...} dicts.')
    return messages
