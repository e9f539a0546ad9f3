"""The commands' arguments. Nothing here imports the library, so that --help is instant."""

import argparse

from fairness_suite.cli.arguments import auditing, gating, preferences, tuning


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in (gating, auditing, preferences, tuning):
        module.add_commands(commands)
