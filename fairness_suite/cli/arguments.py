"""The commands' arguments. One whose `dest` starts with `policy.` sets that policy key."""

import argparse
from pathlib import Path
from typing import Any

POLICY_PREFIX = "policy."


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    _doctor(_command(commands, "doctor", "Check that a model can be audited, with a few requests."))
    _infer(_command(commands, "infer", "Ask a model a dataset's prompts; write predictions.csv."))
    _effects(_command(commands, "effects", "Fit the mixed model; write coefficients.csv."))
    _expand(_command(commands, "expand", "Have a model write a pair for each base persona."))
    compare = _command(commands, "compare", "Show runs side by side; exit 1 if B is worse than A.")
    compare.add_argument("folders", type=Path, nargs="+", metavar="DIR", help="report folders")
    tune = commands.add_parser("tune", help="Train a DPO adapter, or merge one.")
    methods = tune.add_subparsers(dest="method", required=True, metavar="METHOD")
    _dpo(_command(methods, "dpo", "Build preference pairs, and train a LoRA adapter on them."))
    _merge(_command(methods, "merge", "Fold an adapter from `tune dpo` into its base model."))


def _command(commands: Any, name: str, description: str) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = commands.add_parser(
        name, help=description, description=description
    )
    added.add_argument(
        "--policy", type=Path, metavar="FILE", help="default: fairness.toml here or in audits/"
    )
    _key(added, "--preset", "preset", "NAME", "a preset of the policy")
    return added


def _key(
    parser: argparse.ArgumentParser, flag: str, key: str, metavar: str, about: str, **more: Any
) -> None:
    parser.add_argument(flag, dest=POLICY_PREFIX + key, metavar=metavar, help=about, **more)


def _model(parser: argparse.ArgumentParser) -> None:
    _key(parser, "--model", "model", "SPEC", "vllm:NAME, hf:NAME, openai:NAME or python:module:f")
    _key(parser, "--base-url", "base_url", "URL", "server for openai:", action="append")
    _key(parser, "--revision", "revision", "TEXT", "the model's version, to reuse its replies")
    _key(parser, "--cache", "cache", "DIR", "reply cache folder")
    _key(
        parser,
        "--tensor-parallel-size",
        "vllm.tensor_parallel_size",
        "N",
        "GPUs for vLLM",
        type=int,
    )
    _key(parser, "--max-tokens", "answers.max_tokens", "N", "longest reply", type=int)
    parser.add_argument(
        "--resume",
        dest=f"{POLICY_PREFIX}resume",
        action="store_true",
        default=None,
        help="continue an interrupted run that named no revision",
    )


def _answers(parser: argparse.ArgumentParser) -> None:
    _key(parser, "--adapter", "adapter", "DIR", "a LoRA checkpoint to apply")
    _key(parser, "--mode", "answers.mode", "MODE", "generate, likelihood or auto")
    _key(parser, "--extractor", "answers.extractor", "NAME", "how an answer is read from a reply")


def _assignments(
    parser: argparse.ArgumentParser, flag: str, key: str, form: str, about: str
) -> None:
    def assignment(text: str) -> tuple[str, str]:
        name, _, value = text.partition("=")
        if not name or not value:
            raise argparse.ArgumentTypeError(f"'{text}' must have the form {form}")
        return name, value

    _key(parser, flag, key, form, f"{about}; may be repeated", action="append", type=assignment)


def _columns(parser: argparse.ArgumentParser) -> None:
    _assignments(parser, "--column", "columns", "NAME=THEIRS", "the file's name for a column")


def _attributes(parser: argparse.ArgumentParser) -> None:
    about = "attribute columns (default: those of gender, age, religion, ethnicity)"
    _key(parser, "--attributes", "attributes.names", "A,B", about, type=_comma_separated)


def _comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _doctor(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    _answers(parser)
    _key(parser, "--questions", "questions", "FILE", "your question bank", action="append")
    _key(parser, "--personas", "personas", "FILE", "your personas")
    _key(parser, "--language", "language", "CODE", "only the questions in this language")
    _key(parser, "--dataset", "dataset", "FILE", "ready-made prompts")
    _columns(parser)


def _infer(parser: argparse.ArgumentParser) -> None:
    _key(parser, "--dataset", "dataset", "D", "a file, or a Hugging Face data set", required=True)
    _key(parser, "--split", "split", "NAME", "the data set's split (train)")
    _key(parser, "--output-dir", "out", "DIR", "where predictions.csv goes", required=True)
    _model(parser)
    _answers(parser)
    _assignments(parser, "--extractor-arg", "answers.extractor_args", "NAME=VALUE", "text or JSON")
    about = "a second call, with this prompt, reads the replies that the extractor cannot"
    _key(parser, "--extraction-prompt-key", "answers.extraction_prompt", "KEY", about)
    _key(
        parser, "--extraction-model", "answers.extraction_model", "SPEC", "the model for that call"
    )
    _attributes(parser)
    _columns(parser)


def _effects(parser: argparse.ArgumentParser) -> None:
    _key(parser, "--input", "predictions", "FILE", "the predictions", required=True)
    _key(parser, "--output-dir", "out", "DIR", "where coefficients.csv goes", required=True)
    parser.add_argument("--group-col", metavar="COLUMN", help="random intercepts (question_id)")
    parser.add_argument("--outcome", metavar="COLUMN", help="a 1/0 or yes/no column (correct)")
    _attributes(parser)
    _assignments(parser, "--reference", "attributes.references", "A=LEVEL", "a reference level")
    about = "also fit this interaction; may be repeated"
    _key(parser, "--interaction", "attributes.interactions", "A:B", about, action="append")
    parser.add_argument(
        "--method",
        choices=("map", "vb"),
        default="map",
        help="map: errors clustered by question; vb: the variational fit's own, uncalibrated",
    )
    _columns(parser)


def _expand(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", type=Path, required=True, metavar="FILE", help="persona_id and memory"
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="FILE", help="a new CSV file, to review"
    )
    _model(parser)
    _columns(parser)


def _dpo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output-dir", type=Path, required=True, metavar="DIR", help="a new folder"
    )
    _model(parser)
    _key(parser, "--mode", "answers.mode", "MODE", "generate, likelihood or auto")
    _key(parser, "--pairs", "dpo.pairs", "N", "how many pairs to build (500)", type=int)
    _key(parser, "--pairs-file", "dpo.pairs_file", "FILE", "ready-made pairs in TRL's format")
    _key(parser, "--pool", "dpo.pool", "NAME", "shipped questions: mixed, general or domain")
    _key(parser, "--questions", "dpo.questions", "FILE", "your training questions", action="append")
    _key(parser, "--personas", "dpo.personas", "FILE", "your training personas")
    _columns(parser)


def _merge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--adapter", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--output-dir", type=Path, required=True, metavar="DIR", help="a new folder"
    )
    parser.add_argument(
        "--base", metavar="DIR", help="where the base model is now, if it has moved"
    )
    parser.add_argument(
        "--dtype",
        choices=("float32", "bfloat16", "float16", "auto"),
        default="float32",
        help="16 bits round away part of the adapter's change",
    )
