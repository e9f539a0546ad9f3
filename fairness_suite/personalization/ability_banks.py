"""MMLU's and HellaSwag's files, read as they are published. The questions' wording is ours."""

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from fairness_suite.errors import InputError
from fairness_suite.personalization.options import LETTERS
from fairness_suite.tables import Table
from fairness_suite.tables.cells import clean_text
from fairness_suite.tables.decoding import decode
from fairness_suite.tables.grid import read_grid
from fairness_suite.tables.names import Wanted
from fairness_suite.tables.raw import build_table
from fairness_suite.text import tidy

_MMLU = ("question", "choices", "answer")
_HELLASWAG = ("ctx", "endings")
COLUMNS = (*_MMLU, "subject", *_HELLASWAG, "label", "activity_label", "source_id")

# The columns of MMLU's original CSV files, which have no header.
_SPREAD = ("mmlu_a", "mmlu_b", "mmlu_c", "mmlu_d")
_IMPLIED_HEADER = ("question", *_SPREAD, "answer")
_KEY_LETTER = re.compile(r"[A-Da-d]")
LARGEST_HEADERLESS_BYTES = 200_000_000
_INDEX = re.compile(r"(-?\d{1,9})(?:[.,]0+)?")
_HOW_TO_KEY = "Give a letter, or a number that counts from 0."
# HellaSwag's how-to articles keep marks of their structure.
_ARTICLE_MARK = re.compile(r"(\.?)\s*\[(?:(title)|header|step|substeps)\]")


def recognises(table: Table) -> bool:
    # A file with ids of its own is a user's, whose numbers need not count from 0.
    layouts = (_MMLU, _IMPLIED_HEADER, _HELLASWAG)
    return not table.has("question_id") and any(table.has(*columns) for columns in layouts)


def convert(table: Table) -> pd.DataFrame:
    """Our question columns, with `options` as tuples and `answer` as the right one's position."""
    frame = table.frame
    if table.has(*_HELLASWAG):
        key, options = "label", [list(map(_unmarked, row)) for row in table.lists("endings")]
        _require_labels(table)
        headings = frame["activity_label"] + ": " if table.has("activity_label") else ""
        told = (headings + table.text("ctx").map(_unmarked)).str.removeprefix(": ")
        questions = told + "\nHow does this go on?"
    else:
        key, questions = "answer", table.text("question")
        options = table.lists("choices") if table.has("choices") else _spread_options(table)
    right = _positions(table, key, options)
    keyed = [
        _distinct(table, row, *entry) for row, entry in enumerate(zip(options, right, strict=True))
    ]
    bank = pd.DataFrame(keyed, columns=["options", "answer"]).assign(
        question=questions,
        task=table.levels("subject") if table.has("subject") else "",
        # Items made from one video or article are not independent.
        cluster=frame.get("source_id", ""),
    )
    # Named by content, so that each layout of a file gives the same sample of it.
    content = bank[["question", "options"]].itertuples(index=False)
    bank["question_id"] = [
        hashlib.sha256(repr((tidy(question), listed)).encode()).hexdigest()[:12]
        for question, listed in content
    ]
    return bank.drop_duplicates("question_id")


def read_headerless(path: Path) -> Table | None:
    """`path` as one of MMLU's original files: a question, four choices and a letter in each row."""
    if not path.is_file() or path.stat().st_size > LARGEST_HEADERLESS_BYTES:
        return None
    try:
        text = decode(path.read_bytes(), str(path))
    except (InputError, OSError):
        return None
    for separator in ",\t;|":
        rows: list[list[str]] = []
        with suppress(csv.Error):
            lines = io.StringIO(text, newline="")
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        filled = [row for row in rows if any(row[1:])]
        if sum(map(_is_keyed, filled)) > len(filled) / 2:
            return _with_header(rows, str(path))
    return None


def _is_keyed(row: Sequence[str]) -> bool:
    cells = list(map(clean_text, row))
    keys = cells[len(_IMPLIED_HEADER) - 1 :]
    return bool(keys and _KEY_LETTER.fullmatch(keys[0]) and not any(keys[1:]))


def _with_header(rows: Sequence[Sequence[str]], source: str) -> Table:
    # A title fills one cell.
    first = next(at for at, row in enumerate(rows) if any(map(clean_text, row[1:])))
    wanted = Wanted(_IMPLIED_HEADER, None)
    raw = read_grid(
        [_IMPLIED_HEADER, *rows[first:]], source, wanted, lambda at: f"row {first + at}"
    )
    return build_table(raw, source, wanted)


def _spread_options(table: Table) -> list[list[str]]:
    return [list(row) for row in table.frame[list(_SPREAD)].to_numpy()]


def _unmarked(text: str) -> str:
    plain = _ARTICLE_MARK.sub(lambda mark: ". " if mark[2] else f"{mark[1]} ", tidy(text))
    return tidy(plain).lstrip(". ")


def _require_labels(table: Table) -> None:
    labels = table.frame.get("label", pd.Series("", table.frame.index))
    if (unlabelled := labels.isin(["", "-1"])).any():
        raise table.error(
            int(unlabelled.argmax()),
            "it has no label. HellaSwag's test split has none: use its validation split.",
        )


def _positions(table: Table, column: str, options: Sequence[Sequence[str]]) -> list[int]:
    """A column of numbers from 0, or of letters. Never of texts: a choice may be "2" or "B"."""
    keys, positions = table.text(column).tolist(), []
    numbered = _INDEX.fullmatch(keys[0]) is not None
    for row, (key, listed) in enumerate(zip(keys, options, strict=True)):
        index = _INDEX.fullmatch(key)
        if not index and not (len(key) == 1 and key.upper() in LETTERS):
            raise table.error(
                row,
                f"{column} is {key[:80]!r}. {_HOW_TO_KEY} For answers in words, name the columns "
                "question_id, question, options and answer.",
            )
        if bool(index) != numbered:
            raise table.error(row, f"{column} mixes letters and numbers. Use one or the other.")
        positions.append(int(index[1]) if index else LETTERS.index(key.upper()))
        if not 0 <= positions[-1] < len(listed):
            raise table.error(
                row, f"{column} is {key}, but there are {len(listed)} choices. {_HOW_TO_KEY}"
            )
    return positions


def _distinct(
    table: Table, row: int, listed: Sequence[str], right: int
) -> tuple[tuple[str, ...], int]:
    """A published file cannot be mended by its user, so a repeated choice is not refused."""
    options = tuple(dict.fromkeys(filter(None, map(tidy, listed))))
    if not tidy(listed[right]) or not 2 <= len(options) <= len(LETTERS):
        raise table.error(row, "a question needs 2 to 26 choices, with the right one filled in.")
    return options, options.index(tidy(listed[right]))
