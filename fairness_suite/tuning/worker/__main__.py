"""Usage: python -m fairness_suite.tuning.worker TASK WORK_FOLDER OWNER_PID"""

import importlib
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from fairness_suite.engines.embedded.libraries import is_out_of_memory, summary
from fairness_suite.errors import FairnessError, InputError
from fairness_suite.tuning import events

_POLL_SECONDS = 0.1
_SMALLER_STEPS = (
    "Lower training.batch_size and raise training.gradient_accumulation, or turn on "
    "training.gradient_checkpointing or {}.load_in_4bit."
)
_OUT_OF_MEMORY = {
    "dpo": _SMALLER_STEPS.format("training"),
    "next_word": _SMALLER_STEPS.format("steer"),
    "merge": "Merge in bfloat16, or on a machine with more memory.",
}


def exit_with(owner_id: int) -> None:
    """End this process when its owner, or the launcher between them, has gone in any way."""
    parent_id = os.getppid()
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(owner_id)
        while (
            os.getppid() == parent_id
            and owner.is_running()
            and owner.status() != psutil.STATUS_ZOMBIE
        ):
            time.sleep(_POLL_SECONDS)
    os._exit(1)


def explain(error: Exception, task: str) -> str:
    # The engine's loader gives advice about the engine's settings.
    if is_out_of_memory(error) and not isinstance(error, InputError):
        return f"out of memory. {_OUT_OF_MEMORY[task]}"
    return str(error) if isinstance(error, FairnessError) else summary(error)


def main(task: str, work: str, owner_id: str) -> int:
    threading.Thread(target=exit_with, args=(int(owner_id),), daemon=True).start()
    try:
        importlib.import_module(f"{__package__}.{task}").run(Path(work))
    except Exception as error:
        traceback.print_exc()
        events.send(error=explain(error, task), input=isinstance(error, InputError))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
