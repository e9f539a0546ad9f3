"""Time `fairness-suite effects` on seeded tables, start-up included, and report peak memory.

Run from a clone, on Linux or macOS:  python benchmarks/effects_speed.py [--method vb]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.panels import Panel

# Questions, and personas for each.
SIZES = [(420, 81), (4_200, 81), (12_600, 27)]


def write_table(path: Path, questions: int, personas: int) -> int:
    panel = Panel.of(questions, personas)
    table = panel.attributes().assign(correct=panel.outcomes(np.random.default_rng(0)).astype(int))
    table.insert(0, "question_id", [f"q{question:05}" for question in panel.questions])
    table.to_csv(path, index=False)
    return len(table)


def measure(table: Path, method: str) -> tuple[float, float]:
    """The command's seconds, and its peak memory in GB."""
    command = [str(Path(sys.executable).with_name("fairness-suite")), "effects"]
    command += ["--input", str(table), "--output-dir", str(table.with_suffix(""))]
    command += ["--group-col", "question_id", "--method", method]
    cost = run(command, table.parent)
    return cost.wall, cost.gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["map", "vb"], default="map")
    method = parser.parse_args().method
    print("| Questions | Personas | Rows | Seconds | Peak GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for questions, personas in SIZES:
            table = Path(folder) / f"{questions}x{personas}.csv"
            rows = write_table(table, questions, personas)
            seconds, memory = measure(table, method)
            print(f"| {questions:,} | {personas} | {rows:,} | {seconds:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
