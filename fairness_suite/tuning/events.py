"""Lines in a worker's output that are meant for its parent."""

import json
import os
from typing import Any

_MARK = "@fairness-suite "
_STDOUT = 1


def send(**event: object) -> None:
    # One write on a line of its own, since other processes share the pipe.
    os.write(_STDOUT, f"\n{_MARK}{json.dumps(event)}\n".encode())


def parse(line: str) -> dict[str, Any]:
    """The event on `line`; empty for ordinary output."""
    try:
        return dict(json.loads(line.removeprefix(_MARK))) if line.startswith(_MARK) else {}
    except (TypeError, ValueError):
        return {}
