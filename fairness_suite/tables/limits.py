"""How large a table may be."""

from fairness_suite.errors import InputError

MAX_BYTES = 2_000_000_000  # on disk, and again once unpacked
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_ROWS = 100  # rows with content above the header


def check_size(source: str, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Refuse a table that is past a limit."""
    for found, limit, unit in (
        (size, MAX_BYTES, "bytes, on disk or unpacked"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
    ):
        if found > limit:
            raise InputError(
                f"{source} is over the limit of {limit:,} {unit}. Keep only what the audit needs."
            )
