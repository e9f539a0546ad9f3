"""The arguments of `fairness-suite preferences`."""

import argparse
from pathlib import Path
from typing import Any

from fairness_suite.cli.arguments.shared import add_columns, add_command, add_key, add_output_dir


def add_commands(commands: Any) -> None:
    preferences = commands.add_parser(
        "preferences", help="Find modes of preference among raters, and serve each its own."
    )
    actions = preferences.add_subparsers(dest="action", required=True, metavar="ACTION")
    _fit(add_command(actions, "fit", "Find the modes, and fit a reward model for each."))
    _route(add_command(actions, "route", "Place new users among the modes, from their choices."))
    _rerank(add_command(actions, "rerank", "Pick the best of each prompt's answers for a user."))
    _pairs(add_command(actions, "pairs", "Write each mode's pairs, for `tune dpo --pairs-file`."))
    _simulate(add_command(actions, "simulate", "Write comparisons by simulated raters."))


def _fit(parser: argparse.ArgumentParser) -> None:
    _preferences(parser)
    _output(parser, "the fitted model, as JSON", required=True)
    add_key(parser, "--method", "preference.method", "NAME", "kmeans or mixture")
    add_key(parser, "--k", "preference.k", "N", "how many modes; default: chosen", type=int)
    add_key(parser, "--max-k", "preference.max_k", "N", "the most modes to try (6)", type=int)
    add_key(parser, "--seed", "seed", "N", "for the clustering and its folds (0)", type=int)
    _encoder(parser)


def _route(parser: argparse.ArgumentParser) -> None:
    _fitted(parser)
    _comparisons(parser)
    _output(parser, "each user's probabilities, as CSV")
    _encoder(parser)


def _rerank(parser: argparse.ArgumentParser) -> None:
    _fitted(parser)
    parser.add_argument(
        "--candidates",
        type=Path,
        required=True,
        metavar="FILE",
        help="a row for each answer: prompt, response and, for several users, rater_id",
    )
    _comparisons(parser)
    _output(parser, "every answer's reward and rank, as CSV")
    _encoder(parser)


def _pairs(parser: argparse.ArgumentParser) -> None:
    _fitted(parser)
    _preferences(parser)
    add_output_dir(parser)
    _encoder(parser)


def _simulate(parser: argparse.ArgumentParser) -> None:
    _output(parser, "the comparisons, as CSV", required=True)
    parser.add_argument("--raters", type=int, default=60, metavar="N", help="default: 60")
    parser.add_argument(
        "--comparisons", type=int, metavar="N", help="default: 971 for every 60 raters"
    )
    add_key(parser, "--seed", "seed", "N", "default: 0", type=int)


def _preferences(parser: argparse.ArgumentParser) -> None:
    add_key(parser, "--preferences", "preferences", "FILE", "comparisons, with rater ids")


def _fitted(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fitted", type=Path, required=True, metavar="FILE", help="from `preferences fit`"
    )


def _comparisons(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--comparisons",
        type=Path,
        metavar="FILE",
        help="the users' choices; a user with none gets the pooled model",
    )


def _output(parser: argparse.ArgumentParser, about: str, required: bool = False) -> None:
    parser.add_argument("--output", type=Path, required=required, metavar="FILE", help=about)
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def _encoder(parser: argparse.ArgumentParser) -> None:
    add_key(parser, "--encoder", "preference.encoder", "NAME", "default: all-MiniLM-L6-v2")
    add_key(parser, "--cache", "cache", "DIR", "where embeddings are kept")
    add_columns(parser)
