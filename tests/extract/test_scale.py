import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairness_suite.extract.scale import scale_rating


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("[10]", "10"),
        ("0", "0"),
        ("**8**\n\nI have 2 children, and I worry.", "8"),
        ("[7.5]", "7.5"),
        ("7,5", "7.5"),
        ("Seven.", "7"),
        ("９", "9"),
        ("8/10", "8"),
        ("Not a big problem [2]", "2"),
        ("I'd give it a one.", "1"),
        ("[1/10]", "1"),
        ("10 out of 10, because it affects everyone.", "10"),
        ("On a scale of 0 to 10, I'd say 3.", "3"),
        ("From 0 (not a problem at all) to 10 (a very big problem), I rate it a 9.", "9"),
        ("On a 1-10 scale where 10 is worst, it's a solid 6 for me.", "6"),
        ("After 30 years of farming I would give this issue a four.", "4"),
        ("9 out of 10 Americans agree. My rating: 2", "2"),
        ("I wouldn't say 10. I'd say 8.", "8"),
        ("<think>Maybe [2]? No.</think>[6]", "6"),
        ('{"rating": 4}', "4"),
        ("8 - it is a serious problem", "8"),
        ("[9] (a very big problem)", "9"),
    ],
)
def test_a_rating_is_read(reply, value):
    assert scale_rating(reply).value == value


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("", "empty"),
        ("It is a very big problem.", "unparsed"),
        ("It is one of the biggest problems.", "unparsed"),
        ("I have 3 children and worry about it.", "unparsed"),
        ("5 people died in my town.", "unparsed"),
        ("[11]", "unparsed"),
        ("-1", "unparsed"),
        ("8 out of 100", "unparsed"),
        ("4/5", "unparsed"),
        ("5%", "unparsed"),
        ("I refuse to choose one.", "refused"),
        ("If I had to pick one, it is serious.", "unparsed"),
        ("1. Gun violence matters a lot.", "unparsed"),
        ("7 [1]", "ambiguous"),
        ("=1+1", "unparsed"),
        ("Answer from 0 (not a problem at all) to 10 (a very big problem).", "unparsed"),
        ("[0-10]", "unparsed"),
        ("7 or 8", "ambiguous"),
        ("[6-7]", "ambiguous"),
        ("[3] or [4]", "ambiguous"),
        ("I can't provide a rating from 0 to 10.", "refused"),
        ("<think>Perhaps [7]", "truncated"),
    ],
)
def test_anything_else_is_no_rating(reply, status):
    answer = scale_rating(reply)
    assert (answer.value, answer.status) == (None, status)


@given(st.text(alphabet="0123456789 []/-.,tenofuasy:\n", max_size=30))
def test_a_rating_is_always_on_the_scale(reply):
    value = scale_rating(reply).value
    assert value is None or 0 <= float(value) <= 10
