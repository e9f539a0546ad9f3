"""Short ways to put questions to an `openai:` engine."""

from contextlib import closing

from fairness_suite.engines.protocol import Message, Request
from fairness_suite.engines.served import OpenAIEngine
from fairness_suite.engines.settings import ClientSettings, EngineSettings


def question(number=0, persona=0):
    messages = (Message("system", f"I am user {persona}."), Message("user", f"Question {number}?"))
    return Request(messages, label=f"q{number}")


def echo(messages):
    return "|".join(turn["content"] for turn in messages)


def openai_engine(urls, engine=None, **client):
    return OpenAIEngine(
        "model",
        base_urls=urls,
        revision=None,
        engine=engine or EngineSettings(),
        client=ClientSettings(api_key_env="FAKE_SERVER_KEY", **client),
    )


def answers(urls, requests, **settings):
    with closing(openai_engine(urls, **settings)) as engine:
        replies = sorted(engine.run(requests))
    assert [index for index, _ in replies] == list(range(len(requests)))
    return [reply for _, reply in replies]
