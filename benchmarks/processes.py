"""Timing whole processes, in turns, for the benchmarks that go through a front door.

A child's peak memory starts at its parent's, so whatever imports this should import little else.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

HERE = Path(__file__).resolve().parent
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
T = TypeVar("T")


class Cost(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float
    output: str


def run(command: Iterable[object], folder: Path, statuses=(0,), **variables: str) -> Cost:
    """Run `command` in `folder`, as installed software runs: with its bytecode kept."""
    words = list(map(str, command))
    env = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, env=env, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"This failed: {' '.join(words)}\n{output[-3000:]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MAXRSS_BYTES / 1e9, output)


def in_turns(sides: Mapping[str, Callable[[], T]], repeats: int) -> dict[str, list[T]]:
    """Each side's results. The order is reversed every round, so that drift favours none."""
    results: dict[str, list[T]] = {name: [] for name in sides}
    for repeat in range(repeats):
        for name in reversed(sides) if repeat % 2 else sides:
            results[name].append(sides[name]())
    return results


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The median, then the least and the greatest."""
    ordered = sorted(values)
    middle, low, high = (
        f"{value:,.{digits}f}" for value in (statistics.median(ordered), ordered[0], ordered[-1])
    )
    return f"{middle} ({low} to {high})" if len(ordered) > 1 else middle


def median(costs: Iterable[object], field: str) -> float:
    return statistics.median(getattr(cost, field) for cost in costs)


def cells(costs: list[Cost], digits: int = 1) -> list[str]:
    """Wall seconds, CPU seconds and peak GB."""
    return [
        spread((cost.wall for cost in costs), digits),
        spread((cost.cpu for cost in costs), digits),
        f"{max(cost.gigabytes for cost in costs):.2f}",
    ]


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()
