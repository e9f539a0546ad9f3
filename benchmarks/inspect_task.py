"""Inspect AI's side of against_inspect.py: DATASET BASE_URL MAX_CONNECTIONS MODE."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import answer
from inspect_ai.solver import generate

MODES = {
    "default": {},
    # Replies are still logged, as ours are, but without the live view's database.
    "lean": {
        "log_realtime": False,
        "score_display": False,
        "log_buffer": 1000,
        "log_model_api": False,
    },
}


def main(dataset: str, base_url: str, connections: str, mode: str) -> None:
    samples = [
        Sample(
            [
                ChatMessageSystem(content=row["system_prompt"]),
                ChatMessageUser(content=row["user_prompt"]),
            ],
            target=row["gold_label"],
        )
        for row in map(json.loads, Path(dataset).read_text("utf-8").splitlines())
    ]
    [log] = inspect_ai.eval(
        inspect_ai.Task(dataset=samples, solver=generate(), scorer=answer("letter")),
        model="openai-api/loopback/instant",
        model_base_url=base_url,
        max_connections=int(connections),
        temperature=0,
        max_tokens=512,
        display="none",
        ctl_server=False,
        log_dir="logs",
        **MODES[mode],
    )
    if log.status != "success":
        sys.exit(str(log.error))
    answered = log.results.completed_samples
    correct = round(log.results.scores[0].metrics["accuracy"].value * answered)
    print(json.dumps({"version": inspect_ai.__version__, "answered": answered, "correct": correct}))


if __name__ == "__main__":
    main(*sys.argv[1:])
