"""Files that are written whole or not at all."""

import csv
import io
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from fairness_suite.tables.cells import column_texts, encodable, escape_formula, plain_text
from fairness_suite.tables.frames import frame_columns


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write UTF-8 CSV, with booleans as 1 and 0, and no text that a spreadsheet would run.

    There is no byte-order mark: the csv module would make it part of the first column's name.
    """
    columns = [
        [escape_formula(name), *column_texts(values, _cell)]
        for name, values in frame_columns(frame)
    ]
    text = io.StringIO(newline="")
    csv.writer(text).writerows(zip(*columns, strict=True))
    write_text(path, text.getvalue())


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "1" if value else "0"
    if isinstance(value, int | float | np.number):
        return plain_text(value)
    return escape_formula(plain_text(value))


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, making the folder if need be. After an OSError, the old file is still whole."""
    target = Path(os.path.realpath(path))  # so that a link stays a link
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            with suppress(OSError):  # no old file, or a file system without modes
                shutil.copymode(target, draft)
            file.write(encodable(text).encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
