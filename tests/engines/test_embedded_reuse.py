"""Keys and values that are kept from one run to the next."""

import random
import weakref
from dataclasses import replace

import pytest
from support import tiny_models
from support.tiny_models import (
    SCORED,
    WRITTEN,
    Naive,
    ask,
    engine_for,
    lora_adapter,
    on_pass,
    tiny_model,
)

from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.engines.protocol import Decoding, Message, Request
from fairness_suite.errors import MeasurementError

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

llama = tiny_models.llama
naive = tiny_models.naive
one_thread = tiny_models.one_thread

# Two layers of keys and values, 256 float32 channels each: a megabyte holds 256 tokens.
WIDE = {"head_dim": 128}
TOKENS_PER_MB = 256


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("wide"), **WIDE)


def text(seed, length):
    return "".join(random.Random(seed).choices("0123456789", k=length))


def turn(speaker, step, debates=2):
    """One request for each debate. Every third step is a survey."""
    form = {"decoding": Decoding(max_tokens=3)}
    if step % 3 == 2:
        form = {"continuations": (" 10", " 7."), "lead": "Answer:"}
    return [
        Request(
            (
                Message("system", text(f"story {speaker} {debate}", 50)),
                Message("user", text(debate, 4 * step) + " Speak."),
            ),
            **form,
        )
        for debate in range(debates)
    ]


def cost(engine, requests, adapter=None):
    before = engine.tokens_computed
    ask(engine, requests, adapter)
    return engine.tokens_computed - before


@pytest.mark.parametrize(
    ("model", "megabytes"),
    [
        pytest.param(WIDE, 64, id="room for all"),
        pytest.param(WIDE, 1, id="evicting"),
        pytest.param({"kind": "falcon"}, 64, id="the model's own attention"),
    ],
)
def test_a_debate_gets_naive_replies_for_fewer_tokens(tmp_path, model, megabytes):
    engine = engine_for(tiny_model(tmp_path, **model), prefix_cache_mb=megabytes)
    naive, prompt_tokens = Naive(tmp_path), 0
    for step in range(8):
        requests = turn(step % 2, step)
        for request, reply in zip(requests, ask(engine, requests), strict=True):
            prompt_tokens += reply.prompt_tokens
            if request.continuations:
                assert reply.logprobs == naive.logprobs(request)
            else:
                assert reply.text == naive.text(request)
    assert engine.tokens_computed < 0.75 * prompt_tokens


def test_only_what_is_new_is_computed_and_counted(llama, naive):
    engine = engine_for(llama, prefix_cache_mb=64)
    (first,), (later,) = turn(0, 1, debates=1), turn(0, 4, debates=1)
    ask(engine, [first])
    ask(engine, turn(1, 2))
    old, new = naive.encode(first), naive.encode(later)
    shared = next(i for i, token in enumerate(old) if token != new[i])
    sizes = []
    with on_pass(lambda tokens, _: sizes.append(tokens.numel())):
        assert cost(engine, [later]) == sum(sizes)
    assert sizes[0] == len(new) - shared < 30


def test_a_cycle_too_large_for_the_budget_still_saves_most_of_the_budget(wide):
    cycle = [turn(speaker, 2, debates=3) for speaker in range(3)]
    engine, forgetful = engine_for(wide, prefix_cache_mb=1), engine_for(wide)
    whole = sum(cost(forgetful, requests) for requests in cycle)
    assert whole > 2 * TOKENS_PER_MB
    for _ in range(3):
        saved = whole - sum(cost(engine, requests) for requests in cycle)
        assert engine._kept[1].tokens <= TOKENS_PER_MB
    assert saved > 0.6 * TOKENS_PER_MB


def test_a_large_audit_neither_outgrows_the_budget_nor_crowds_out_what_follows(wide):
    engine = engine_for(wide, prefix_cache_mb=1)
    assert cost(engine, turn("audit", 2, debates=30)) > 8 * TOKENS_PER_MB
    assert engine._kept[1].keyvalues.size < 3 * TOKENS_PER_MB
    requests = turn(0, 2, debates=1)
    assert cost(engine, requests) > 10 * cost(engine, requests)


def test_repeats_share_nothing(llama):
    engine = engine_for(llama, prefix_cache_mb=64)
    cold = cost(engine, SCORED)
    assert cost(engine, [replace(request, repeat=1) for request in SCORED]) == cold
    assert cost(engine, SCORED) < cold


def test_a_change_of_adapter_drops_what_was_kept(llama, naive, tmp_path):
    adapter = read_adapter(lora_adapter(llama, tmp_path))
    engine, adapted = engine_for(llama, batch_size=1, prefix_cache_mb=64), Naive(llama, adapter)
    for used, truth in [(None, naive), (adapter, adapted), (adapter, adapted), (None, naive)]:
        assert ask(engine, SCORED[:1], used)[0].logprobs == truth.logprobs(SCORED[0])
    runs = [engine.run(SCORED), engine.run(SCORED, adapter), engine.run(SCORED)]
    for replies in zip(*runs, strict=True):
        for (index, reply), truth in zip(replies, [naive, adapted, naive], strict=True):
            assert reply.logprobs == truth.logprobs(SCORED[index])


def test_a_failed_run_leaves_nothing_half_computed(llama, naive):
    engine = engine_for(llama, prefix_cache_mb=64)
    ask(engine, WRITTEN[:1])
    with on_pass(lambda *_: 1 / 0), pytest.raises(MeasurementError):
        ask(engine, SCORED)
    assert [r.logprobs for r in ask(engine, SCORED)] == list(map(naive.logprobs, SCORED))


def test_closing_frees_what_was_kept(llama):
    engine = engine_for(llama, prefix_cache_mb=64)
    ask(engine, WRITTEN)
    held = weakref.ref(engine._kept[1].keyvalues)
    engine.close()
    assert held() is None


def test_attention_grows_in_step_with_unrelated_branches(llama, monkeypatch):
    engine, products = engine_for(llama, batch_size=16), []
    ask(engine, SCORED[:1])
    attend = torch.nn.functional.scaled_dot_product_attention

    def counted(queries, keys, *arguments, **options):
        products[-1] += queries.shape[:-1].numel() * keys.shape[-2]
        return attend(queries, keys, *arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", counted)
    for debates in (2, 8):
        products.append(0)
        ask(engine, turn(0, 60, debates))
    assert 3 * products[0] < products[1] < 5 * products[0]
