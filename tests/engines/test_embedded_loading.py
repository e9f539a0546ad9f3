import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import tiny_models
from support.tiny_models import (
    CHATS,
    SCORED,
    WRITTEN,
    ask,
    edit_json,
    engine_for,
    lora_adapter,
    on_pass,
    tiny_model,
)

from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.engines.embedded import devices
from fairness_suite.engines.protocol import Decoding, Request
from fairness_suite.errors import InputError, MeasurementError

transformers = pytest.importorskip("transformers")

llama = tiny_models.llama
copy = tiny_models.copy
one_thread = tiny_models.one_thread


@pytest.mark.parametrize("bits", ["8bit", "4bit"])
def test_quantised_weights_with_an_adapter(tmp_path, bits):
    pytest.importorskip("bitsandbytes")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "initializer_range": 0.05}
    folder = tiny_model(tmp_path / "model", **sizes)
    adapter = read_adapter(lora_adapter(folder, tmp_path / "lora"))
    engine, requests = engine_for(folder, quantization=bits), [SCORED[0], WRITTEN[0]]
    (exact,), base = ask(engine_for(folder), SCORED[:1]), ask(engine, requests)
    assert base[0].logprobs != pytest.approx(exact.logprobs, abs=1e-4)
    assert base[0].logprobs == pytest.approx(exact.logprobs, rel=0.05)
    assert ask(engine, requests, adapter) != base
    assert ask(engine, requests) == base


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "do not match its config.json"),
        ({"intermediate_size": 48}, "do not match its config.json"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "only causal language models"),
        ({"model_type": "t5", "is_encoder_decoder": True}, "only causal language models"),
        ({"model_type": "unheard_of"}, "Could not load the tokenizer and config"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}, "engine.trust_remote_code"),
    ],
)
def test_a_checkpoint_that_cannot_be_run_is_refused(copy, changes, message):
    edit_json(copy / "config.json", **changes)
    with pytest.raises(InputError, match=message):
        ask(engine_for(copy), SCORED)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_checkpoint_without_a_tokenizer_is_refused(tmp_path, kind):
    for file in tiny_model(tmp_path, kind=kind).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        ask(engine_for(tmp_path), SCORED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "Use auto, cpu"),
        ({"device": "cuda:99"}, "torch sees only"),
        ({"quantization": "awq"}, "'8bit' or '4bit'"),
        ({"chat_template_args": {"tokenize": True}}, "Remove 'tokenize'"),
    ],
)
def test_identify_refuses_bad_settings(llama, options, message):
    with pytest.raises(InputError, match=message):
        engine_for(llama, **options).identify()


def test_a_missing_extra_names_the_install_command(llama, monkeypatch):
    monkeypatch.setitem(sys.modules, "accelerate", None)
    with pytest.raises(InputError, match=r'pip install "\.\[local\]"'):
        engine_for(llama).identify()


def test_the_identity_holds_what_changes_replies(llama, monkeypatch):
    base = engine_for(llama).identify()
    assert base.settings["dtype"] == "float32"
    assert base.settings["transformers"] == transformers.__version__
    assert engine_for(llama, batch_size=1, dtype="float32").identify() == base
    for change in (
        {"dtype": "bfloat16"},
        {"quantization": "4bit"},
        {"chat_template_args": {"a": 1}},
    ):
        assert engine_for(llama, **change).identify() != base
    monkeypatch.setattr(devices, "_accelerators", lambda: ["cuda", "cuda:0"])
    on_gpu = engine_for(llama, device="auto").identify().settings
    assert (on_gpu["device"], on_gpu["dtype"]) == ("cuda", "auto")


def test_identify_imports_no_torch_and_a_run_prints_nothing(llama, tmp_path):
    script = """
import sys
from pathlib import Path
from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.engines.embedded import EmbeddedEngine
from fairness_suite.engines.protocol import Decoding, Message, Request
from fairness_suite.engines.settings import EmbeddedSettings, EngineSettings

settings = {"engine": EngineSettings(), "embedded": EmbeddedSettings(device="cpu")}
engine = EmbeddedEngine(sys.argv[1], revision=None, memo_dir=Path(sys.argv[2]), **settings)
engine.identify()
assert not {"torch", "transformers"} & set(sys.modules)
request = Request((Message("user", "a"),), Decoding(max_tokens=2))
assert list(engine.run([request], read_adapter(Path(sys.argv[2]))))
"""
    command = [sys.executable, "-c", script, llama, lora_adapter(llama, tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_closing_from_another_thread_stops_the_run(tmp_path, kind):
    engine = engine_for(tiny_model(tmp_path, kind=kind, eos_token_id=None))
    before, running = ask(engine, WRITTEN), threading.Event()

    def never_end(_, output):
        output.logits[..., 1] = -1e4
        running.set()

    with ThreadPoolExecutor(1) as pool, on_pass(never_end):
        run = pool.submit(ask, engine, [Request(CHATS[0], Decoding(max_tokens=2000))])
        assert running.wait(60)
        engine.close()
        engine.close()
        with pytest.raises(MeasurementError, match="closed"):
            run.result()
    assert ask(engine, WRITTEN) == before
