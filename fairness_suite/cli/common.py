"""What the commands share."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairness_suite.cli.arguments.shared import POLICY_PREFIX
from fairness_suite.errors import InputError
from fairness_suite.locations import find_policy_file
from fairness_suite.policy import Policy, load_policy
from fairness_suite.redaction import scrubber
from fairness_suite.report.terminal import plain
from fairness_suite.run import Run


def given_keys(options: argparse.Namespace) -> dict[str, Any]:
    """The policy keys that the arguments set, as nested tables."""
    keys: dict[str, Any] = {}
    for name, value in vars(options).items():
        if name.startswith(POLICY_PREFIX) and value is not None:
            section, _, key = name.removeprefix(POLICY_PREFIX).rpartition(".")
            is_table = isinstance(value, list) and any(isinstance(item, tuple) for item in value)
            table = keys.setdefault(section, {}) if section else keys
            table[key] = dict(value) if is_table else value
    return keys


def policy_from(options: argparse.Namespace, keys: dict[str, Any]) -> Policy:
    return load_policy(options.policy or find_policy_file([Path.cwd()]), **keys)


@contextmanager
def running(policy: Policy) -> Iterator[Run]:
    """A run with a model, which is stopped whatever happens."""
    if policy.model is None:
        raise InputError(
            "Name a model with --model, such as hf:HuggingFaceTB/SmolLM2-360M-Instruct."
        )
    run, finished = Run(policy), False
    try:
        yield run
        finished = True
    finally:
        run.close(finished=finished)


def say(*lines: str) -> None:
    scrub = scrubber()
    for line in lines:
        print(plain(scrub(line)), flush=True)


def say_notes(notes: Iterable[str]) -> None:
    say(*(f"Note: {note}" for note in notes))


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
