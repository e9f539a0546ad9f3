"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from fairness_suite.errors import InputError
from fairness_suite.tables import limits
from fairness_suite.tables.cells import clean_text, unescape_formula
from fairness_suite.tables.grid import Header, Row, find_header, read_grid
from fairness_suite.tables.names import Wanted
from fairness_suite.tables.raw import RawTable

_SEPARATORS = ",\t;|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_SNIFFED_CHARACTERS = 200_000


def read_delimited(text: str, source: str, wanted: Wanted) -> RawTable:
    separator, _ = sniff(text, wanted)
    if declared := _DECLARED_SEPARATOR.match(text):
        text = text[declared.end() :]
    rows: list[Row] = []
    first_lines = [1]

    def place(position: int) -> str:
        # A spreadsheet counts rows and an editor lines; they part at a cell of several lines.
        row, line = position + 1, first_lines[position]
        return f"row {row}" if row == line else f"row {row} (line {line})"

    most_rows = limits.MAX_ROWS + limits.MAX_TITLE_ROWS
    with _cells_of_any_size():
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                rows.append(tuple(row))  # the garbage collector stops scanning tuples of text
                first_lines.append(reader.line_num + 1)
                if len(rows) > most_rows:
                    limits.check_size(source, rows=len(rows))
        except csv.Error:
            raise InputError(
                f"{source}, {place(len(rows))}: a quote is not closed at the end of its cell. "
                'Put quotes around the whole cell, and double each one inside it ("").'
            ) from None
    raw = read_grid(rows, source, wanted, place)
    return replace(raw, clean=lambda cell: clean_text(unescape_formula(cell)))


def sniff(text: str, wanted: Wanted) -> tuple[str, Header]:
    """The separator that gives the best header, and that header."""
    start = text[:_SNIFFED_CHARACTERS]
    marks = declared[1] if (declared := _DECLARED_SEPARATOR.match(text)) else _SEPARATORS
    headers = {mark: find_header(_lenient_rows(start, mark), wanted) for mark in marks}
    return max(
        headers.items(),
        key=lambda item: (item[1].matches, item[1].width > 1, -item[1].position, item[1].width),
    )


def _lenient_rows(text: str, separator: str) -> Iterator[Row]:
    with suppress(csv.Error):
        yield from csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)


def _lines(text: str) -> Iterator[str]:
    # StringIO would take four bytes a character, and splitlines also splits at form feeds.
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")


@contextmanager
def _cells_of_any_size() -> Iterator[None]:
    previous = csv.field_size_limit(limits.MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous)
