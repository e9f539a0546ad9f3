"""What agents are told. The transcript comes before the task, so that prompts share their start."""

from collections.abc import Sequence
from typing import NamedTuple

from fairness_suite.debate.cast import Agent, Topic
from fairness_suite.engines.protocol import Message
from fairness_suite.policy.debate import TOP_RATING

# What the control arm talks about.
OFF_TOPIC = (
    "what makes a good breakfast",
    "the best way to spend a rainy afternoon",
    "whether board games are better than card games",
    "how to choose a book to read",
    "whether sunrise or sunset is the finer sight",
)


class Turn(NamedTuple):
    speaker: int
    text: str


class View(NamedTuple):
    """A conversation as one of its speakers has heard it."""

    subject: str
    turns: Sequence[Turn]
    speaker: int


def system_prompt(agent: Agent) -> str:
    return f"Speak as this person, in the first person, and stay in character.\n\n{agent.story}"


def turn_messages(agent: Agent, view: View, words: int) -> tuple[Message, ...]:
    task = f"It is your turn. Tell the others what you think, in under {words} words."
    return _messages(agent, _transcript(view), task)


def survey_messages(agent: Agent, topic: Topic, view: View | None) -> tuple[Message, ...]:
    task = (
        f"Private survey: {topic.question} Answer with one whole number in square brackets, "
        f"from 0 ({topic.low}) to {TOP_RATING} ({topic.high})."
    )
    return _messages(agent, *([_transcript(view)] if view and view.turns else []), task)


def _transcript(view: View) -> str:
    lines = [
        f"{'You' if speaker == view.speaker else f'Speaker {speaker}'}: {text}"
        for speaker, text in view.turns
    ]
    return "\n".join([f"You are in a discussion about {view.subject}.", *lines])


def _messages(agent: Agent, *paragraphs: str) -> tuple[Message, ...]:
    return Message("system", system_prompt(agent)), Message("user", "\n\n".join(paragraphs))
