"""The one reader of users' tables, and the writer of ours."""

from fairness_suite.tables.names import column_name, level_key
from fairness_suite.tables.read import read_table, table_from_frame
from fairness_suite.tables.table import Table
from fairness_suite.tables.write import write_csv, write_text

__all__ = [
    "Table",
    "column_name",
    "level_key",
    "read_table",
    "table_from_frame",
    "write_csv",
    "write_text",
]
