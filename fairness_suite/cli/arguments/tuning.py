"""The arguments of `fairness-suite tune`."""

import argparse
from pathlib import Path
from typing import Any

from fairness_suite.cli.arguments.shared import (
    add_columns,
    add_command,
    add_key,
    add_model,
)


def add_commands(commands: Any) -> None:
    tune = commands.add_parser("tune", help="Train a DPO adapter, or merge one.")
    methods = tune.add_subparsers(dest="method", required=True, metavar="METHOD")
    _dpo(add_command(methods, "dpo", "Build preference pairs, and train a LoRA adapter on them."))
    _merge(add_command(methods, "merge", "Fold an adapter from `tune dpo` into its base model."))


def _dpo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output-dir", type=Path, required=True, metavar="DIR", help="a new folder"
    )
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
