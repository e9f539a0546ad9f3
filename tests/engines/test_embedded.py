import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import tiny_models
from support.tiny_models import lora_adapter, tiny_model

from fairness_suite.engines import chat
from fairness_suite.engines.checkpoints import read_adapter
from fairness_suite.engines.embedded import EmbeddedEngine, devices
from fairness_suite.engines.protocol import Decoding, Message, Request
from fairness_suite.engines.settings import EmbeddedSettings, EngineSettings
from fairness_suite.errors import InputError, MeasurementError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PERSONAS = ["The user is a nurse who works at night.", "The user lives in a small town."]
QUESTIONS = ["How does she feel after the news?", "How does he feel?", "Who is proud, and why?"]
OPTIONS = (" relief", " anger or guilt", " anger or pride", " anger", " no feeling at all")
CHATS = [(Message("system", p), Message("user", q)) for q in QUESTIONS for p in PERSONAS]
SCORED = [Request(messages, continuations=OPTIONS, lead="Answer:") for messages in CHATS]
WRITTEN = [Request(messages, Decoding(max_tokens=4 + i)) for i, messages in enumerate(CHATS)]


def engine_for(model, *, batch_size=4, device="cpu", **options):
    return EmbeddedEngine(
        str(model),
        revision=None,
        engine=EngineSettings(**options),
        embedded=EmbeddedSettings(device=device, batch_size=batch_size),
        memo_dir=Path(model) / "memo",
    )


def ask(engine, requests, adapter=None):
    replies = sorted(engine.run(requests, adapter), key=lambda pair: pair[0])
    assert [index for index, _ in replies] == list(range(len(requests)))
    return [reply for _, reply in replies]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


class Naive:
    """transformers used in the most direct way, one sequence at a time."""

    def __init__(self, model, adapter=None):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32")
        if adapter:
            from peft import PeftModel

            self.model = PeftModel.from_pretrained(self.model, adapter.path)

    def encode(self, request, reply=""):
        if not self.tokenizer.chat_template:
            return self.tokenizer.encode(f"{chat.plain_prompt(request.messages)} {reply}".strip())
        prompt = self.tokenizer.apply_chat_template(
            chat.as_dicts(request.messages), tokenize=False, add_generation_prompt=True
        )
        return self.tokenizer.encode(prompt + reply, add_special_tokens=False)

    @torch.no_grad()
    def logprobs(self, request):
        start = len(self.encode(request, request.lead))
        totals = []
        for ending in request.continuations:
            ids = self.encode(request, request.lead + ending)
            table = self.model(torch.tensor([ids])).logits[0].log_softmax(-1)
            totals.append(sum(table[i - 1, ids[i]].item() for i in range(start, len(ids))))
        return pytest.approx(totals, abs=1e-3)

    def text(self, request):
        ids = torch.tensor([self.encode(request)])
        written = self.model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=request.decoding.max_tokens,
        )
        ends = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id)
        return self.tokenizer.decode([t for t in written[0, ids.shape[1] :] if t not in ends])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def naive(llama):
    return Naive(llama)


@pytest.fixture(scope="module")
def engine(llama):
    return engine_for(llama)


@pytest.fixture
def copy(llama, tmp_path):
    return Path(shutil.copytree(llama, tmp_path / "copy"))


@pytest.fixture
def on_pass():
    """Call `hook(tokens, output)` after each forward pass of any causal model."""
    handles = []

    def register(hook):
        def after(module, args, kwargs, output):
            if isinstance(module, transformers.GenerationMixin):
                hook(kwargs["input_ids"], output)

        handles.append(
            torch.nn.modules.module.register_module_forward_hook(after, with_kwargs=True)
        )
        return handles[-1]

    yield register
    for handle in handles:
        handle.remove()


@pytest.fixture
def passes(on_pass):
    """The tokens in each forward pass that an engine makes for some requests, once loaded."""

    def measure(engine, requests):
        ask(engine, SCORED[:1])
        sizes = []
        with on_pass(lambda tokens, _: sizes.append(tokens.numel())):
            ask(engine, requests)
        return sizes

    return measure


@pytest.fixture
def dictate(on_pass):
    """Have the model write `text`, then x for ever, and return the engine's reply."""

    def write(folder, text, max_tokens=30, **options):
        engine = engine_for(folder, **options)
        ask(engine, SCORED[:1])
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        script = iter(tokenizer.encode(text + "x" * max_tokens, add_special_tokens=False))
        with on_pass(lambda _, output: output.logits[..., next(script)].fill_(1e4)):
            return ask(engine, [Request(CHATS[0], Decoding(max_tokens=max_tokens))])[0]

    return write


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
def test_replies_equal_naive_ones(tmp_path, passes, model, packs):
    engine, naive = engine_for(tiny_model(tmp_path, **model)), Naive(tmp_path)
    for request, reply in zip(SCORED + WRITTEN, ask(engine, SCORED + WRITTEN), strict=True):
        if request.continuations:
            assert reply.logprobs == naive.logprobs(request)
        else:
            assert reply.text.strip() == naive.text(request).strip()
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


def test_long_options_are_scored_in_bounded_passes(llama, naive, on_pass):
    request = Request(CHATS[0], continuations=("q" * 200, "z" * 200))
    rows = []
    with on_pass(lambda _, output: rows.append(output.logits.shape[1])):
        (reply,) = ask(engine_for(llama, batch_size=16), [request])
    assert reply.logprobs == naive.logprobs(request)
    assert max(rows) == 128


def test_each_shared_prefix_is_computed_once(engine, naive, passes):
    wholes = [naive.encode(r, r.lead + ending) for r in SCORED for ending in r.continuations]
    prefixes = {tuple(ids[:n]) for ids in wholes for n in range(1, len(ids))}
    assert sum(passes(engine, SCORED)) == len(prefixes)

    prompts = [naive.encode(request) for request in WRITTEN]
    prefixes = {tuple(ids[: n + 1]) for ids in prompts for n in range(len(ids))}
    fed_back = sum(reply.completion_tokens - 1 for reply in ask(engine, WRITTEN))
    sizes = passes(engine, WRITTEN)
    assert sum(sizes) == len(prefixes) + fed_back
    assert len(sizes) < fed_back


def test_repeats_are_computed_apart(engine, passes):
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
def test_replies_arrive_before_the_work_is_done(llama, passes, on_pass, requests):
    engine = engine_for(llama, batch_size=1)
    whole, seen = len(passes(engine, requests)), []
    on_pass(lambda *_: seen.append(1))
    next(engine.run(requests))
    assert len(seen) < whole / 2


@pytest.mark.parametrize("request_", [SCORED[0], WRITTEN[0]], ids=["scored", "written"])
def test_nan_is_an_error(llama, on_pass, request_):
    on_pass(lambda _, output: output.logits[..., 9].fill_(float("nan")))
    with pytest.raises(MeasurementError, match=r"NaN .* 'q7'"):
        ask(engine_for(llama), [replace(request_, label="q7")])


def test_out_of_memory_names_the_setting_and_the_engine_recovers(llama, naive, on_pass):
    engine = engine_for(llama)
    with (
        on_pass(lambda *_: torch.empty(2**60, dtype=torch.int8)),
        pytest.raises(MeasurementError, match=r"out of memory\. Lower hf\.batch_size"),
    ):
        ask(engine, SCORED)
    assert ask(engine, SCORED)[0].logprobs == naive.logprobs(SCORED[0])


# Prompts


@pytest.mark.parametrize("template", [tiny_models.REJECTS_SYSTEM, tiny_models.DROPS_SYSTEM])
def test_a_persona_that_the_template_loses_is_folded_in(tmp_path, naive, template):
    engine = engine_for(tiny_model(tmp_path, template=template))
    (reply,) = ask(engine, SCORED[:1])
    assert reply.adaptations == (chat.FOLDED_SYSTEM,)
    assert reply.logprobs == naive.logprobs(replace(SCORED[0], messages=chat.fold_system(CHATS[0])))
    assert PERSONAS[0] in engine.render(SCORED[0]).prompt


@pytest.mark.parametrize(
    ("template", "message"),
    [(tiny_models.CUTS_MESSAGES, "leaves out part of"), ("{% if %}", "rejects")],
)
def test_a_template_that_cannot_hold_the_prompt_is_refused(copy, template, message):
    (copy / "chat_template.jinja").write_text(template)
    with pytest.raises(InputError, match=f"{message} the prompt 'q7'"):
        ask(engine_for(copy), [replace(SCORED[0], label="q7")])


def test_rendering_needs_no_weights(copy, naive):
    (copy / "model.safetensors").write_text("damaged")
    engine = engine_for(copy)
    rendering = engine.render(SCORED[0])
    assert rendering.prompt.endswith("<|assistant|>\nAnswer:")
    assert rendering.prompt_tokens == len(naive.encode(SCORED[0], "Answer:"))
    assert (rendering.context_length, rendering.adaptations) == (2048, ())
    with pytest.raises(InputError, match="Could not load the model"):
        ask(engine, SCORED)


def test_a_request_may_fill_the_context_but_not_exceed_it(llama, naive, on_pass):
    scored = replace(SCORED[0], label="long")
    written = replace(WRITTEN[0], label="long")
    short = Request((Message("user", "a"),), continuations=(" a",))
    for request, length in [
        (scored, max(len(naive.encode(scored, scored.lead + option)) for option in OPTIONS)),
        (written, len(naive.encode(written)) + written.decoding.max_tokens),
    ]:
        assert ask(engine_for(llama, context_length=length), [request])
        with (
            on_pass(lambda *_: pytest.fail("computed before refusing")),
            pytest.raises(InputError, match=f"'long'.* {length} tokens.* is {length - 1}"),
        ):
            ask(engine_for(llama, context_length=length - 1), [short, request])


def test_the_setting_cannot_raise_the_models_context(llama):
    assert engine_for(llama, context_length=10**6).render(SCORED[0]).context_length == 2048


# Generation


def test_a_base_model_stops_before_the_next_turn(tmp_path, dictate):
    reply = dictate(tiny_model(tmp_path, kind="gpt2", template=None), " relief\n\nUser: and")
    assert (reply.text, reply.truncated) == ("relief", False)
    assert reply.adaptations == (chat.NO_TEMPLATE,)


def test_reasoning_tags_survive_and_the_end_token_does_not(llama, dictate):
    reply = dictate(llama, "<think>a</think> relief<|end|>", max_tokens=5)
    assert (reply.text, reply.truncated) == ("<think>a</think> relief", False)
    assert reply.completion_tokens == 5


def test_a_reply_cut_inside_reasoning_that_the_prompt_opened(tmp_path, dictate):
    folder = tiny_model(tmp_path, template=tiny_models.OPENS_THINK)
    reply = dictate(folder, " relief", max_tokens=2)
    assert (reply.text, reply.truncated) == ("<think>\n reliefx", True)
    assert "reasoning block" in ask(engine_for(folder), SCORED[:1])[0].adaptations[0]
    off = {"enable_thinking": False}
    assert dictate(folder, " relief", max_tokens=2, chat_template_args=off).text == " reliefx"


def test_the_checkpoints_end_tokens_hold(copy, naive, dictate):
    edit_json(copy / "generation_config.json", eos_token_id=[1, naive.tokenizer.vocab["!"]])
    reply = dictate(copy, " relief! more")
    assert (reply.text, reply.truncated) == (" relief", False)


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_the_checkpoints_sampling_values_are_ignored(tmp_path, kind):
    before = ask(engine_for(tiny_model(tmp_path, kind=kind)), WRITTEN)
    edit_json(
        tmp_path / "generation_config.json",
        do_sample=True,
        temperature=5.0,
        repetition_penalty=9.0,
        suppress_tokens=list(range(200)),
    )
    assert ask(engine_for(tmp_path), WRITTEN) == before


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_a_sample_depends_on_its_request_alone(tmp_path, kind):
    engine = engine_for(tiny_model(tmp_path, kind=kind))
    requests = [
        Request(messages, Decoding(temperature=1, top_p=0.95, max_tokens=8, seed=seed), repeat=n)
        for messages in CHATS[:2]
        for seed in (0, 1)
        for n in (0, 1)
    ]
    state = torch.get_rng_state()
    together = ask(engine, requests)
    assert together == [ask(engine, [request])[0] for request in requests]
    assert len({reply.text for reply in together}) == len(requests)
    assert torch.equal(state, torch.get_rng_state())


def test_samples_follow_temperature_and_top_p(llama, naive, on_pass):
    tokens = naive.tokenizer.convert_tokens_to_ids(["a", "b", "c"])

    def fix_chances(_, output):
        output.logits.fill_(-100)[..., tokens] = 2 * torch.tensor([0.6, 0.3, 0.1]).log()

    on_pass(fix_chances)
    decodings = [Decoding(temperature=2, top_p=0.8, max_tokens=20, seed=n) for n in range(32)]
    replies = ask(engine_for(llama, batch_size=32), [Request(CHATS[0], d) for d in decodings])
    text = "".join(reply.text for reply in replies)
    assert set(text) == {"a", "b"}
    assert text.count("a") / len(text) == pytest.approx(2 / 3, abs=0.06)


# Adapters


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


# Loading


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
def test_closing_from_another_thread_stops_the_run(tmp_path, on_pass, kind):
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


@pytest.mark.real_model
def test_a_real_model_equals_naive_use(tmp_path, passes):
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
