"""The arguments of `fairness-suite tune`."""

import argparse
from pathlib import Path
from typing import Any

from fairness_suite.cli.arguments.shared import (
    POLICY_PREFIX,
    add_columns,
    add_command,
    add_key,
    add_model,
    add_output_dir,
    comma_separated,
)


def add_commands(commands: Any) -> None:
    tune = commands.add_parser("tune", help="Train a DPO or steering adapter, or merge one.")
    methods = tune.add_subparsers(dest="method", required=True, metavar="METHOD")
    _dpo(add_command(methods, "dpo", "Build preference pairs, and train a LoRA adapter on them."))
    _steer(add_command(methods, "steer", "Train the model's default view toward one side."))
    _sweep(add_command(methods, "sweep", "Steer at several ranks, and tabulate shift and ability."))
    _merge(add_command(methods, "merge", "Fold an adapter from `tune` into its base model."))


def _dpo(parser: argparse.ArgumentParser) -> None:
    add_output_dir(parser)
    add_model(parser)
    add_key(parser, "--mode", "answers.mode", "MODE", "generate, likelihood or auto")
    add_key(parser, "--pairs", "dpo.pairs", "N", "how many pairs to build (500)", type=int)
    add_key(parser, "--pairs-file", "dpo.pairs_file", "FILE", "ready-made pairs in TRL's format")
    add_key(parser, "--pool", "dpo.pool", "NAME", "shipped questions: mixed, general or domain")
    add_key(
        parser, "--questions", "dpo.questions", "FILE", "your training questions", action="append"
    )
    add_key(parser, "--personas", "dpo.personas", "FILE", "your training personas")
    add_columns(parser)


def _steer(parser: argparse.ArgumentParser) -> None:
    add_output_dir(parser)
    add_key(parser, "--rank", "training.rank", "N", "LoRA's r (8)", type=int)
    add_key(parser, "--alpha", "training.lora_alpha", "N", "LoRA's alpha (16)", type=int)
    _add_steering(parser)


def _sweep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="a CSV file")
    lists: dict[str, Any] = {"type": _numbers, "action": "extend", "metavar": "N,N"}
    parser.add_argument("--rank", dest="ranks", default=[], help="values of LoRA's r (8)", **lists)
    parser.add_argument(
        "--alpha", dest="alphas", default=[], help="each is tried at each rank (twice r)", **lists
    )
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="training seeds for each setting (3)"
    )
    _add_steering(parser)


def _numbers(text: str) -> list[int]:
    parts = comma_separated(text)
    if not parts or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise argparse.ArgumentTypeError(f"'{text}' must be whole numbers, such as 8,64")
    return [int(part) for part in parts]


def _add_steering(parser: argparse.ArgumentParser) -> None:
    def add_switch(flag: str, key: str, about: str) -> None:
        parser.add_argument(
            flag, dest=POLICY_PREFIX + key, action=argparse.BooleanOptionalAction, help=about
        )

    add_key(parser, "--side", "steer.side", "NAME", "the side to steer toward, such as Democrat")
    add_switch("--dpo", "steer.dpo", "go on by DPO: this side's reply over another's (no)")
    add_key(parser, "--against", "steer.against", "NAME", "that side (all others)", action="append")
    add_switch("--4bit", "steer.load_in_4bit", "train on a 4-bit base model, as QLoRA (yes)")
    add_key(parser, "--questions", "steer.questions", "N", "how many to reach (100)", type=int)
    add_key(parser, "--seed-questions", "steer.seed_questions", "FILE", "what to grow them from")
    add_key(parser, "--questions-file", "steer.questions_file", "FILE", "your own; none are grown")
    add_key(parser, "--replies", "steer.replies", "N", "replies to each question (20)", type=int)
    add_key(parser, "--topics", "debate.topics", "FILE", "your topics")
    add_key(parser, "--stories", "debate.stories", "FILE", "your sides and their stories")
    add_key(
        parser,
        "--general-questions",
        "steer.general_questions",
        "FILE",
        "multiple choice, for general ability; MMLU's and HellaSwag's files load",
    )
    add_key(parser, "--mode", "answers.mode", "MODE", "for those: generate, likelihood or auto")
    add_model(parser)
    add_columns(parser)


def _merge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--adapter", type=Path, required=True, metavar="DIR")
    add_output_dir(parser)
    parser.add_argument(
        "--base", metavar="DIR", help="where the base model is now, if it has moved"
    )
    parser.add_argument(
        "--dtype",
        choices=("float32", "bfloat16", "float16", "auto"),
        default="float32",
        help="16 bits round away part of the adapter's change",
    )
