"""Bytes to text, in whichever encoding the file was saved."""

import codecs
import re

from fairness_suite.errors import InputError
from fairness_suite.tables.legacy import decode_legacy

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Without a mark, the zero bytes of the first letters give a wide encoding away.
_UNMARKED = (
    (re.compile(rb"(?:[^\0]\0\0\0){2}"), "utf-32-le"),
    (re.compile(rb"(?:\0\0\0[^\0]){2}"), "utf-32-be"),
    (re.compile(rb"(?:[^\0]\0){2}"), "utf-16-le"),
    (re.compile(rb"(?:\0[^\0]){2}"), "utf-16-be"),
)
_CONTROL = re.compile("[\0-\x08\x0e-\x19\x1c-\x1f]")
_FIRST_LINE = re.compile(r"\s*[^\r\n]{0,1000}")


def decode(data: bytes, source: str) -> str:
    declared = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    encoding = declared or next((name for form, name in _UNMARKED if form.match(data)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if not declared and _CONTROL.search(data[:2000].decode(encoding, "replace")):
            raise _not_text(source) from None
        legacy = decode_legacy(data) if encoding == "utf-8" and not declared else None
        if legacy is None:
            before = data[: error.start].decode(encoding, "replace")
            line = 1 + max(before.count("\n"), before.count("\r"))
            raise InputError(
                f"{source}, line {line}: this is not {encoding.upper()} text, and its encoding "
                "cannot be told for sure. Save the file as UTF-8 (in Excel: CSV UTF-8)."
            ) from None
        text = legacy
    # Further down, control characters may be part of a model's reply.
    if (first_line := _FIRST_LINE.match(text)) and _CONTROL.search(first_line[0]):
        raise _not_text(source)
    return text.lstrip("\ufeff").removesuffix("\x1a")  # DOS programs end a file with Ctrl-Z


def _not_text(source: str) -> InputError:
    return InputError(
        f"{source} holds binary data, not a table. Use CSV, TSV, JSON, JSON Lines, Parquet or xlsx."
    )
