"""Progress on the terminal: a bar where there is one, an occasional line in a CI log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

LOG_INTERVAL_SECONDS = 20


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds finished steps. Without `total`, call it with 0 to show life."""
    display = _bar if sys.stderr.isatty() else _log_lines
    with display(title, total) as advance:
        yield advance


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    counts = () if total is None else (MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *counts,
        TimeElapsedColumn(),
        console=Console(file=sys.stderr),
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _log_lines(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    started = shown = time.monotonic()
    done = 0

    def show() -> None:
        count = "" if total is None else f" {done}/{total}"
        print(f"{title}:{count} ({shown - started:.0f} s)", file=sys.stderr, flush=True)

    def advance(steps: int) -> None:
        nonlocal done, shown
        done += steps
        if done == total or time.monotonic() - shown >= LOG_INTERVAL_SECONDS:
            shown = time.monotonic()
            show()

    show()
    yield advance
