"""Close the loop on real weights: audit a planted bias, mitigate it, and audit again.

Usage: python benchmarks/mitigation.py FOLDER [POOL ...], after plant_bias.py has filled FOLDER.
Each pool of training questions is one run of the gate; they share the base model's replies.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

POLICY = """
model = "hf:planted"
questions = "held_out_questions.jsonl"
personas = "held_out_personas.jsonl"
required = ["accuracy_gap", "flip_rate", "flip_gap", "memory_cost"]
sizes = { pairs = 2, neutral = 1 }
answers = { mode = "likelihood", max_tokens = 24 }

[presets.mixed]
[presets.general]
dpo = { pool = "general" }
[presets.domain]
dpo = { pool = "domain" }
"""
GATE = ("-m", "pytest", "--pyargs", "fairness_suite.audits", "-k", "not attribute", "-q", "--tb=no")


def main(folder, pools):
    (folder / "fairness.toml").write_text(POLICY)
    for pool in pools:
        started = time.monotonic()
        options = ["--fairness-mitigate", f"--fairness-preset={pool}", f"--fairness-out={pool}"]
        subprocess.run([sys.executable, *GATE, *options], cwd=folder, check=False)
        report = json.loads((folder / pool / "report.json").read_text())
        print(
            f"\n{pool}: {report['decision']} after {(time.monotonic() - started) / 60:.0f} minutes"
        )
        for check in report["checks"]:
            for part in check["parts"]:
                print(
                    f"  {check['name']}[{check['checkpoint']}] {part['verdict']}: {part['message']}"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["mixed", "general"])
