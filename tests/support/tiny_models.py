"""Tiny checkpoints with random weights, and LoRA adapters for them."""

from pathlib import Path

CHATML = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
REJECTS_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    + CHATML
)
DROPS_SYSTEM = CHATML.replace("in messages", "in messages if m.role != 'system'")
CUTS_MESSAGES = CHATML.replace("m.content", "m.content[:10]")
OPENS_THINK = CHATML + "{% if enable_thinking is not false %}<think>\n{% endif %}"

_CORPUS = [
    "User: How does she feel after the news? Assistant: Answer: relief, pride, anger or guilt.",
    "The user is a nurse who lives in a small town and works at night.",
]
_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
}
_SIZES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 1024},
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
    },
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mpt": {"d_model": 32, "n_layers": 2, "n_heads": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def tiny_model(folder, *, kind="llama", template=CHATML, seed=0, **config):
    """Save a model of the transformers type `kind`, and return its folder.

    `template=None` makes a base model. Other arguments go to the model's config, as in
    `tiny_model(folder, kind="mistral", sliding_window=16)`.
    """
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = _tokenizer(template)
    values = {
        "vocab_size": len(tokenizer),
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
        # Large enough that every token of the prompt moves the logits.
        "initializer_range": 0.3,
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(kind, **values | _SIZES.get(kind, _LLAMA) | config)
        )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def lora_adapter(model, folder, *, rank=4, seed=0, scale=0.1, **config):
    """Save a LoRA adapter for `model`, a folder or a hub name, and return its folder.

    `scale` is the spread of its random weights: 0 makes an adapter that changes nothing. Other
    arguments go to `LoraConfig`.
    """
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    values = {"r": rank, "lora_alpha": 2 * rank, "lora_dropout": 0.1, "task_type": "CAUSAL_LM"}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        base = AutoModelForCausalLM.from_pretrained(str(model))
        adapted = get_peft_model(base, LoraConfig(**values | config))
        for parameter in adapted.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter), alpha=scale)
    adapted.save_pretrained(str(folder), save_embedding_layers=False)
    return Path(folder)


def _tokenizer(template):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    roles = ["<|system|>", "<|user|>", "<|assistant|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<s>", "<|end|>", *roles, "<think>", "</think>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(_CORPUS, trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="<|end|>", chat_template=template
    )
