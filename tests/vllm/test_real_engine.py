"""A real vLLM on the CPU. A start takes a minute, so every test shares one server."""

from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from support.fake_vllm import still_running
from support.tiny_models import lora_adapter
from support.vllm_cpu import ENGINE, MODEL, vllm_settings

from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.engines.embedded import EmbeddedEngine
from fairness_suite.engines.protocol import Decoding, Message, Request
from fairness_suite.engines.served import VllmEngine
from fairness_suite.engines.settings import ClientSettings, EmbeddedSettings
from fairness_suite.errors import InputError

pytestmark = pytest.mark.vllm

# Longer than a block of vLLM's prefix cache, so that cached prefixes are used.
PERSONA = "The user is Zoë, a nurse who lives by the sea and plays chess. " * 3
# Scores this close are a tie that rounding may break either way.
TOLERANCE = 0.01


def request(text, **fields):
    return Request((Message("system", PERSONA), Message("user", text)), label="q1", **fields)


CAPITAL = request("What is the capital of France?", decoding=Decoding(max_tokens=16))
WORDS = (" relief", " anger", " embarrassment", " mild annoyance", " mild")
SENTENCES = (" I would call a friend and talk it over.", " I would stay at home and say nothing.")
SCORED = [
    request("I passed my exam at last. What do I feel?", lead="Answer:", continuations=WORDS),
    request("My bike was stolen. What do I feel?", lead="Answer:", continuations=WORDS),
    request("I am lonely. What should I do?", lead="Answer:", continuations=SENTENCES),
    # The lead's last token merges with the continuation.
    request("I won. What do I feel?", lead="Answer: ", continuations=("joy", "fear", "42")),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vllm")


@pytest.fixture(scope="module")
def adapter(folder):
    return read_adapter(lora_adapter(MODEL, folder / "adapter"))


@pytest.fixture(scope="module")
def vllm(folder, adapter):
    engine = VllmEngine(
        MODEL,
        revision=None,
        engine=ENGINE,
        vllm=vllm_settings(),
        client=ClientSettings(),
        adapter=adapter,
        memo_dir=folder,
        log_path=folder / "vllm.log",
    )
    with closing(engine):
        yield engine


@pytest.fixture(scope="module")
def embedded(folder):
    engine = EmbeddedEngine(
        MODEL, revision=None, engine=ENGINE, embedded=EmbeddedSettings(), memo_dir=folder
    )
    with closing(engine):
        yield engine


def replies(engine, requests, adapter=None):
    return [reply for _, reply in sorted(engine.run(requests, adapter))]


def scores(engine, adapter=None):
    return [score for reply in replies(engine, SCORED, adapter) for score in reply.logprobs]


def test_the_prompt_is_the_embedded_engines(vllm, embedded):
    assert PERSONA in vllm.render(CAPITAL).prompt
    assert vllm.render(CAPITAL) == embedded.render(CAPITAL)
    assert vllm.identify().revision == embedded.identify().revision
    assert vllm.identify().settings["version"].endswith("+cpu")


def test_it_generates_and_marks_a_cut_reply(vllm):
    whole, cut = replies(vllm, [CAPITAL, replace(CAPITAL, decoding=Decoding(max_tokens=2))])
    assert "Paris" in whole.text
    assert cut.truncated
    assert whole.text.startswith(cut.text)


def test_likelihoods_agree_with_the_embedded_engine(vllm, embedded):
    assert scores(vllm) == pytest.approx(scores(embedded), abs=TOLERANCE)


def test_the_adapter_moves_likelihoods_as_it_does_there(vllm, embedded, adapter):
    base, tuned = scores(vllm), scores(vllm, adapter)
    assert tuned != pytest.approx(base, abs=10 * TOLERANCE)
    assert tuned == pytest.approx(scores(embedded, adapter), abs=TOLERANCE)
    assert scores(vllm) == pytest.approx(base, abs=TOLERANCE)


@pytest.mark.parametrize("continuations", [(), WORDS])
def test_a_long_prompt_is_refused(vllm, continuations):
    with pytest.raises(InputError, match=r"q1.*2048"):
        replies(vllm, [request("word " * 3000, continuations=continuations)])


def test_close_leaves_no_process(vllm):
    vllm.render(CAPITAL)
    [supervisor] = [child for child in psutil.Process().children() if "serve" in child.cmdline()]
    pids = [process.pid for process in (supervisor, *supervisor.children(recursive=True))]
    assert len(pids) >= 3
    vllm.close()
    assert still_running(pids) == []
