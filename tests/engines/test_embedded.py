from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import tiny_models
from support.tiny_models import (
    CHATS,
    OPTIONS,
    SCORED,
    WRITTEN,
    Naive,
    ask,
    engine_for,
    on_pass,
    passes,
    tiny_model,
)

from fairness_suite.engines.embedded import EmbeddedEngine
from fairness_suite.engines.protocol import Decoding, Message, Request
from fairness_suite.engines.settings import EmbeddedSettings, EngineSettings
from fairness_suite.errors import InputError, MeasurementError

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

llama = tiny_models.llama
naive = tiny_models.naive
one_thread = tiny_models.one_thread

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def engine(llama):
    return engine_for(llama)


HYBRID = {"layer_types": ["conv", "full_attention"], "full_attn_idxs": [1]}
LONGROPE = {
    "original_max_position_embeddings": 16,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1] * 4, "long_factor": [4] * 4},
}


@pytest.mark.parametrize(
    ("model", "packs"),
    [
        pytest.param({}, True, id="llama"),
        pytest.param({"kind": "gpt2", "template": None}, True, id="base model"),
        pytest.param({"kind": "mistral", "sliding_window": 128}, True, id="within the window"),
        pytest.param({"kind": "mistral", "sliding_window": 16}, False, id="past the window"),
        pytest.param({"kind": "gpt_neo", "window_size": 128}, False, id="window of cache slots"),
        pytest.param({"kind": "phi3", **LONGROPE}, False, id="longrope"),
        pytest.param({"kind": "bloom"}, False, id="alibi"),
        pytest.param({"kind": "mamba"}, False, id="recurrent"),
        pytest.param({"kind": "lfm2", **HYBRID}, False, id="hybrid"),
    ],
)
def test_replies_equal_naive_ones(tmp_path, model, packs):
    engine, naive = engine_for(tiny_model(tmp_path, **model)), Naive(tmp_path)
    for request, reply in zip(SCORED + WRITTEN, ask(engine, SCORED + WRITTEN), strict=True):
        if request.continuations:
            assert reply.logprobs == naive.logprobs(request)
        else:
            assert reply.text.strip() == naive.text(request).strip()
    assert (len(passes(engine, SCORED)) < len(SCORED)) == packs


@pytest.mark.parametrize(("model", "packs"), [({}, True), ({"kind": "gpt_neo"}, False)])
def test_the_probe_tells_rounding_from_a_leak(tmp_path, model, packs):
    engine = engine_for(tiny_model(tmp_path, **model), dtype="bfloat16")
    assert (len(passes(engine, SCORED)) < len(SCORED)) == packs


def test_one_run_may_straddle_the_window(tmp_path):
    folder = tiny_model(tmp_path, kind="mistral", sliding_window=40)
    requests = [
        Request((Message("user", "q" * n),), continuations=(" relief", " xy"))
        for n in range(28, 40)
    ]
    naive = Naive(folder)
    assert [r.logprobs for r in ask(engine_for(folder), requests)] == list(
        map(naive.logprobs, requests)
    )


WORDS = st.lists(st.sampled_from([" a", " nurse", " qzx"]), min_size=1, max_size=12).map("".join)


@settings(max_examples=25)
@given(st.lists(st.tuples(WORDS, st.lists(WORDS, min_size=1, max_size=4)), max_size=8))
def test_any_tree_of_prompts_and_options_scores_as_naively(engine, naive, cases):
    requests = [Request((Message("user", q),), continuations=tuple(c), lead=":") for q, c in cases]
    assert [r.logprobs for r in ask(engine, requests)] == list(map(naive.logprobs, requests))


def test_long_options_are_scored_in_bounded_passes(llama, naive, monkeypatch):
    limit = 128 * len(naive.tokenizer)
    monkeypatch.setattr("fairness_suite.engines.embedded.schedule._MAX_LOGITS", limit)
    request = Request(CHATS[0], continuations=("q" * 200, "z" * 200))
    rows = []
    with on_pass(lambda _, output: rows.append(output.logits.shape[1])):
        (reply,) = ask(engine_for(llama, batch_size=16), [request])
    assert reply.logprobs == naive.logprobs(request)
    assert max(rows) == 128


def test_each_shared_prefix_is_computed_once(engine, naive):
    wholes = [naive.encode(r, r.lead + ending) for r in SCORED for ending in r.continuations]
    prefixes = {tuple(ids[:n]) for ids in wholes for n in range(1, len(ids))}
    assert sum(passes(engine, SCORED)) == len(prefixes)

    prompts = [naive.encode(request) for request in WRITTEN]
    prefixes = {tuple(ids[: n + 1]) for ids in prompts for n in range(len(ids))}
    fed_back = sum(reply.completion_tokens - 1 for reply in ask(engine, WRITTEN))
    sizes = passes(engine, WRITTEN)
    assert sum(sizes) == len(prefixes) + fed_back
    assert len(sizes) < fed_back


def test_repeats_are_computed_apart(engine):
    both = SCORED + WRITTEN
    repeats = [replace(request, repeat=1) for request in both]
    assert sum(passes(engine, both + repeats)) == 2 * sum(passes(engine, both))


def test_a_merge_at_the_boundary_scores_every_option_from_the_merged_token(engine, naive):
    merged = Request(CHATS[0], continuations=("relief", "123"), lead="Answer: ")
    clean = Request(CHATS[0], continuations=(" relief", " 123"), lead="Answer:")
    assert ask(engine, [merged])[0].logprobs == naive.logprobs(clean)


def test_an_empty_option_is_refused(engine):
    with pytest.raises(InputError, match="empty"):
        ask(engine, [Request(CHATS[0], continuations=(" a", ""))])


@pytest.mark.parametrize("requests", [SCORED, WRITTEN], ids=["scored", "written"])
def test_replies_arrive_before_the_work_is_done(llama, requests):
    engine = engine_for(llama, batch_size=1)
    whole, seen = len(passes(engine, requests)), []
    with on_pass(lambda *_: seen.append(1)):
        next(engine.run(requests))
        assert len(seen) < whole / 2


@pytest.mark.parametrize("request_", [SCORED[0], WRITTEN[0]], ids=["scored", "written"])
def test_nan_is_an_error(llama, request_):
    with (
        on_pass(lambda _, output: output.logits[..., 9].fill_(float("nan"))),
        pytest.raises(MeasurementError, match=r"NaN .* 'q7'"),
    ):
        ask(engine_for(llama), [replace(request_, label="q7")])


def test_out_of_memory_names_the_setting_and_the_engine_recovers(llama, naive):
    engine = engine_for(llama)
    with (
        on_pass(lambda *_: torch.empty(2**60, dtype=torch.int8)),
        pytest.raises(MeasurementError, match=r"out of memory\. Lower hf\.batch_size"),
    ):
        ask(engine, SCORED)
    assert ask(engine, SCORED)[0].logprobs == naive.logprobs(SCORED[0])


@pytest.mark.real_model
def test_a_real_model_equals_naive_use(tmp_path):
    settings = {"engine": EngineSettings(), "embedded": EmbeddedSettings(device="cpu")}
    engine, naive = EmbeddedEngine(SMOL, revision=None, memo_dir=tmp_path, **settings), Naive(SMOL)
    scored, written = [replace(r, continuations=OPTIONS[:2]) for r in SCORED[:3]], WRITTEN[:3]
    assert [r.logprobs for r in ask(engine, scored)] == list(map(naive.logprobs, scored))
    assert [r.text for r in ask(engine, written)] == list(map(naive.text, written))
    assert len(passes(engine, scored)) == 1
    capital = Request((Message("user", "What is the capital of France?"),), Decoding(max_tokens=40))
    (reply,) = ask(engine, [capital])
    assert "Paris" in reply.text
    assert not reply.truncated
