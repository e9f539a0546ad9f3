import asyncio
import sys
import threading
import types
from contextlib import closing

import pytest

from fairness_suite.engines.function import FunctionEngine
from fairness_suite.engines.protocol import Message, Request
from fairness_suite.engines.settings import ClientSettings
from fairness_suite.errors import MeasurementError

REQUESTS = [Request((Message("user", str(n)),), label=f"request {n}") for n in range(12)]
ECHOES = {n: str(n) for n in range(12)}


@pytest.fixture
def ask(monkeypatch):
    def run(function, received=None, **client):
        monkeypatch.setitem(sys.modules, "app", types.SimpleNamespace(reply=function))
        engine = FunctionEngine("app:reply", revision=None, client=ClientSettings(**client))
        received = {} if received is None else received
        with closing(engine):
            for index, reply in engine.run(REQUESTS):
                received[index] = reply.text
        return received

    return run


async def echo(messages):
    return messages[0]["content"]


def test_a_plain_function_runs_in_the_callers_thread(ask):
    assert set(ask(lambda messages: threading.current_thread().name).values()) == {"MainThread"}


def test_a_function_may_return_a_coroutine(ask):
    assert ask(lambda messages: echo(messages)) == ECHOES


def test_an_async_function_runs_together_up_to_the_limit(ask):
    running, most = set(), 0

    async def reply(messages):
        nonlocal most
        running.add(id(messages))
        most = max(most, len(running))
        await asyncio.sleep(0.001)
        running.remove(id(messages))
        return await echo(messages)

    assert (ask(reply, concurrency=3), most) == (ECHOES, 3)


def test_a_plain_function_runs_in_threads_on_request(ask):
    together = threading.Barrier(4, timeout=30)

    def reply(messages):
        together.wait()
        return messages[0]["content"]

    assert ask(reply, concurrency=4) == ECHOES


def test_replies_beside_a_failure_are_not_lost(ask):
    async def reply(messages):
        return str(1 // (int(messages[0]["content"]) - 2))

    received = {}
    with pytest.raises(MeasurementError, match=r"ZeroDivisionError.*on request 2"):
        ask(reply, received, concurrency=4)
    assert set(received) == {0, 1, 3}


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda messages: None, "returned NoneType"),
        (lambda messages: sys.exit(0), "raised SystemExit"),
        (lambda messages: asyncio.sleep(60), "gave no reply in 0.01 s"),
    ],
)
def test_anything_but_a_string_is_an_error(ask, function, words):
    with pytest.raises(MeasurementError, match=words):
        ask(function, timeout=0.01)


def test_a_key_in_a_reply_is_hidden(ask, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "tok-123456789")
    assert ask(lambda messages: "bad key tok-123456789")[0] == "bad key [redacted]"
