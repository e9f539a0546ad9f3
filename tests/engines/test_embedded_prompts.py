from dataclasses import replace

import pytest
from support import tiny_models
from support.tiny_models import (
    CHATS,
    OPTIONS,
    PERSONAS,
    SCORED,
    WRITTEN,
    ask,
    engine_for,
    on_pass,
    tiny_model,
)

from fairness_suite.engines import chat
from fairness_suite.engines.protocol import Message, Request
from fairness_suite.errors import InputError

pytest.importorskip("transformers")

llama = tiny_models.llama
naive = tiny_models.naive
copy = tiny_models.copy
one_thread = tiny_models.one_thread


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


def test_a_request_may_fill_the_context_but_not_exceed_it(llama, naive):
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
