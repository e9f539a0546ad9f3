import numpy as np
import pandas as pd
import pytest

from fairness_suite.errors import InputError
from fairness_suite.tables import column_name, level_key, table_from_frame


def column(*cells):
    frame = pd.DataFrame({"x": cells, "other": "kept"})
    return table_from_frame(frame, "bank", expect=["x"])


def mapped(cells, expect, **columns):
    return table_from_frame(pd.DataFrame([cells]), "bank", expect=expect, columns=columns)


@pytest.mark.parametrize("text", ["Question ID", "questionId", " question-id", "QuestionID"])
def test_column_name(text):
    assert column_name(text) == "question_id"


@pytest.mark.parametrize(
    ("cells", "columns", "result"),
    [
        ({"QUESTIONID": "1", "Skin Tone": "2"}, {}, {"question_id": "1", "skin_tone": "2"}),
        ({"Item No": "1"}, {"question_id": "item no", "age": "years"}, {"question_id": "1"}),
        ({"sex": "f"}, {"gender": "Sex"}, {"gender": "f"}),
        ({"gold": "A"}, {"answer": "gold"}, {"gold": "A"}),
        ({"gold": "A"}, {"correct": "gold"}, {"correct": "A", "gold": "A"}),
        (
            {"gold": "A", "correct": "1"},
            {"gold": "correct", "correct": "gold"},
            {"correct": "A", "gold": "1"},
        ),
        (
            {"correct": "1", "judge": "0"},
            {"correct": "judge"},
            {"unmapped_correct": "1", "correct": "0"},
        ),
    ],
)
def test_mapping(cells, columns, result):
    table = mapped(cells, ["question_id", "gold", "correct"], **columns)
    assert table.frame.to_dict("records") == [result]


def test_require_says_how_to_mend():
    table = mapped({"question_no": "1", "right": "1"}, ["question_id"], correct="rigth")
    assert table.has("right")
    assert not table.has("right", "correct")
    with pytest.raises(InputError) as caught:
        table.require("question_id", "correct")
    for part in (
        "bank has no column 'question_id' or 'correct'",
        "Columns found: question_no, right",
        "nearest to 'question_id' is 'question_no'",
        "'correct' is mapped to 'rigth'",
        "[columns] in the policy or --column NAME=THEIRS",
    ):
        assert part in str(caught.value)


def test_text_and_unique():
    assert column("a", " b").unique("x").tolist() == ["a", "b"]
    with pytest.raises(InputError, match="bank, record 2: x is blank"):
        column("a", " ", None).text("x")
    with pytest.raises(InputError, match="record 3: x 'a' is a duplicate of record 1"):
        column("a", "b", "a ").unique("x")


def test_booleans():
    true = [1, "1.0", "1,0", True, "TRUE", "Yes", "y", "T", "WAHR", "ИСТИНА", "DOĞRU"]
    false = [0, "0.0", "0,00", False, "false", "NO", "n", "f", "FAUX", "FAŁSZ", "YANLIŞ"]
    values = column(*true, *false).booleans("x")
    assert values.dtype == bool
    assert values.tolist() == [True] * len(true) + [False] * len(false)


@pytest.mark.parametrize("cell", ["", "2", "0.5", "-1", "10", "1,5", "nan", "None", "maybe"])
def test_other_values_are_not_booleans(cell):
    with pytest.raises(InputError, match="record 2: x is"):
        column("1", cell, "?").booleans("x")


def test_levels_take_the_commonest_spelling_whatever_the_order():
    cells = ["male", "Male", "male ", "non-binary", "Nonbinary", "", "-", "_"]
    levels = ["male", "male", "male", "Nonbinary", "Nonbinary", "", "-", "_"]
    assert column(*cells).levels("x").tolist() == levels
    assert column(*cells[::-1]).levels("x").tolist() == levels[::-1]


@pytest.mark.parametrize(
    "pair",
    [("18 – 24", "18-24"), ("no_memory", "No\xa0Memory"), ("Bahá’í", "BAHÁ'Í"), ("６５ +", "65+")],
)
def test_spellings_of_one_level(pair):
    assert level_key(pair[0]) == level_key(pair[1])


@pytest.mark.parametrize(
    "pair",
    [("65+", "65"), ("<25", ">25"), ("1-23", "12-3"), ("1 23", "12 3"), ("A-", "A"), ("-1", "1")],
)
def test_different_levels(pair):
    assert level_key(pair[0]) != level_key(pair[1])


@pytest.mark.parametrize(
    "cell",
    [
        '["it\'s", "b, c", 3]',
        """["it's", 'b, c', '3']""",
        """("it's", np.str_('b, c'), 3.0)""",
        str(np.array(["it's", "b, c", "3"])),
        """["it's"\n 'b, c' '3']""",
        '{"B": "b, c", "A": "it\'s", "C": "3"}',
        '{"text": ["3", "it\'s", "b, c"], "label": ["C", "A", "B"]}',
        str({"text": np.array(["it's", "b, c", "3"], dtype=object), "label": np.array([1, 2, 3])}),
        [
            {"label": label, "text": text}
            for label, text in [("A", "it's"), ("B", "b, c"), ("C", 3)]
        ],
        "it's\r\n\r\nb, c\r\n3",
        "it's | b, c | 3",
        "it's; b, c; 3;",
    ],
)
def test_list_forms(cell):
    assert column(cell).lists("x") == [["it's", "b, c", "3"]]


def test_brackets_need_not_open_a_literal():
    cells = ["[0, 1) | [1, 2)", "(A) x|(B) y", "[1 2 3]"]
    assert column(*cells).lists("x") == [["[0, 1)", "[1, 2)"], ["(A) x", "(B) y"], ["1", "2", "3"]]


def test_the_rest_of_the_column_settles_the_separator():
    assert column("a; b|c", "d|e").lists("x") == [["a; b", "c"], ["d", "e"]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("a; b|c", "ambiguous"),
        ("a, b, c", "not a list"),
        ("a||b", "empty item"),
        ('["a", null]', "empty item"),
        ('["a",\n"b"', "broken"),
        ("['a' 'b', 'c']", "broken"),
        ("['a' 'b' ... 'z']", "broken"),
        ('[["a"], ["b"]]', "list or object as an item"),
        ('{"A": "a", "C": "c"}', "does not label"),
        ('{"A": "a", "A": "c"}', "label twice"),
        ("", "blank"),
        pytest.param("[" * 100_000, "broken", id="deep"),
    ],
)
def test_cells_that_are_not_lists(cell, cause):
    with pytest.raises(InputError, match=f"record 2: x .*{cause}"):
        column('["a", "b"]', cell).lists("x")
