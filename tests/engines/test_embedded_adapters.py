import pytest
from support import tiny_models
from support.tiny_models import SCORED, WRITTEN, Naive, ask, engine_for, lora_adapter, tiny_model

from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.errors import InputError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

llama = tiny_models.llama
naive = tiny_models.naive
copy = tiny_models.copy
one_thread = tiny_models.one_thread


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"use_dora": True},
        {"modules_to_save": ["lm_head"]},
        {"bias": "all"},
        {"init_lora_weights": "pissa"},
    ],
    ids=str,
)
def test_base_and_adapter_in_any_order(tmp_path, config):
    folder = tiny_model(tmp_path / "model", attention_bias=True)
    adapter = read_adapter(lora_adapter(folder, tmp_path / "lora", **config))
    requests = [SCORED[0], WRITTEN[0]]
    base, engine = ask(engine_for(folder), requests), engine_for(folder)
    state = torch.get_rng_state()
    adapted = ask(engine, requests, adapter)
    assert torch.equal(state, torch.get_rng_state())
    assert ask(engine, requests) == base
    assert ask(engine, requests, adapter) == adapted
    naive = Naive(folder, adapter)
    assert adapted[0].logprobs == naive.logprobs(SCORED[0]) != base[0].logprobs
    assert adapted[1].text == naive.text(WRITTEN[0])


def test_interleaved_runs_share_one_copy_of_the_weights(llama, tmp_path, monkeypatch):
    adapter = read_adapter(lora_adapter(llama, tmp_path))
    engine = engine_for(llama, batch_size=1)
    base = list(engine.run(SCORED))
    monkeypatch.delattr(transformers.PreTrainedModel, "from_pretrained")
    adapted = list(engine.run(SCORED, adapter))
    mixed = list(zip(engine.run(SCORED), engine.run(SCORED, adapter), strict=True))
    assert mixed == list(zip(base, adapted, strict=True))


def test_a_second_adapter_replaces_the_first(llama, tmp_path):
    engine = engine_for(llama)
    for seed in (1, 2):
        adapter = read_adapter(lora_adapter(llama, tmp_path, seed=seed))
        expected = Naive(llama, adapter).logprobs(SCORED[0])
        assert ask(engine, SCORED[:1], adapter)[0].logprobs == expected


@pytest.mark.parametrize(
    ("trained_on", "message"),
    [
        ({"hidden_size": 16}, "size mismatch"),
        ({"num_hidden_layers": 3}, "have no place in the model"),
        ({"num_hidden_layers": 1}, "are not in its weights"),
        ({"kind": "bloom"}, "query_key_value"),
    ],
)
def test_an_adapter_for_another_model_is_refused(llama, naive, tmp_path, trained_on, message):
    other = lora_adapter(tiny_model(tmp_path / "other", **trained_on), tmp_path / "lora")
    engine = engine_for(llama)
    with pytest.raises(InputError, match=f"does not fit the model.*{message}"):
        ask(engine, SCORED, read_adapter(other))
    assert ask(engine, SCORED)[0].logprobs == naive.logprobs(SCORED[0])


def test_files_that_change_after_being_hashed_are_refused(copy, tmp_path):
    adapter = read_adapter(lora_adapter(copy, tmp_path / "lora"))
    lora_adapter(copy, adapter.path, seed=1)
    engine = engine_for(copy)
    with pytest.raises(InputError, match=r"adapter .* changed during the run"):
        ask(engine, SCORED, adapter)
    tiny_model(copy, seed=1)
    for _ in range(2):
        with pytest.raises(InputError, match=r"model .* changed during the run"):
            ask(engine, SCORED)
