"""The arguments of the commands before and after a gate's run."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass
