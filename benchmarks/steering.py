"""Steer SmolLM2-135M toward each side: at two ranks, and with the DPO stage.

Usage: python benchmarks/steering.py FOLDER
The commands share their questions, replies and adapters through the cache in FOLDER.
"""

import os
import subprocess
import sys
from pathlib import Path

POLICY = """
model = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
answers = { mode = "likelihood" }
steer = { questions = 24, replies = 4, agents = 8, words = 30, max_tokens = 56 }
# Five times the default, for a twentieth of the steps.
training = { learning_rate = 5e-4 }
"""
COMMANDS = [
    "steer --side Republican --dpo --output-dir republican-dpo",
    "sweep --side Republican --rank 8,64 --repeats 1 --output republican.csv",
    "sweep --side Democrat --rank 8,64 --repeats 1 --output democrat.csv",
    "steer --side Democrat --dpo --output-dir democrat-dpo",
]
MAIN = "import sys; from fairness_suite.cli import main; sys.exit(main())"


def cpu_minutes():
    times = os.times()
    return (times.children_user + times.children_system) / 60


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fairness.toml").write_text(POLICY)
    for command in COMMANDS:
        print(f"\n$ fairness-suite tune {command}", flush=True)
        started = cpu_minutes()
        subprocess.run(
            [sys.executable, "-c", MAIN, "tune", *command.split()], cwd=folder, check=True
        )
        print(f"{cpu_minutes() - started:.1f} minutes of CPU", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
