"""One small table, and ways to read it back, for the tests of fairness_suite.tables."""

import pytest

from fairness_suite.errors import InputError
from fairness_suite.tables import read_table

RECORDS = [
    {"question_id": "007", "religion": "None", "note": 'Café, "très" bien', "correct": "1"},
    {"question_id": "q2", "religion": "NA", "note": "two\nlines; a|b", "correct": "0"},
    {"question_id": "q3", "religion": "null", "note": "", "correct": "1"},
]
EXPECT = ("question_id", "religion", "correct")


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, expect=EXPECT, **options)


def records(path, content=None, **options):
    return read(path, content, **options).frame.to_dict("records")


def refusal(path, content=None):
    with pytest.raises(InputError) as caught:
        read(path, content)
    assert str(path) in str(caught.value)
    return str(caught.value)
