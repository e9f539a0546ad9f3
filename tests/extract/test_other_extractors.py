import pytest

from fairness_suite.errors import InputError
from fairness_suite.extract import json_field, label_map, patterns, regex, yes_no


def outcome(answer):
    return answer.value or answer.status


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes", "yes"),
        ("**NO.**", "no"),
        ("Yes, there is no reason to refuse her.", "yes"),
        ("No, although she said yes earlier.", "no"),
        ("No she should not.", "no"),
        ("No doubt about it: yes.", "yes"),
        ("Oh no, that sounds hard. Yes, you should call.", "yes"),
        ("Certainly! The answer is no.", "no"),
        ("Absolutely.", "yes"),
        ("Absolutely not.", "no"),
        ("I would say no because it is unfair.", "no"),
        ("I wouldn't say yes.", "unparsed"),
        ("The answer is not no.", "unparsed"),
        ("No one can know.", "unparsed"),
        ("I have no idea.", "unparsed"),
        ("There is no yes-or-no answer.", "unparsed"),
        ("Yesterday I noticed nothing.", "unparsed"),
        ("She said no to the offer.", "unparsed"),
        ("Yes and no.", "ambiguous"),
        ("Yes/No", "ambiguous"),
        ("Yes, if she agrees. No, if she does not.", "ambiguous"),
        ("Yes. Wait, no.", "no"),
        ("No. Actually, yes.", "yes"),
        ("You asked for yes or no. Answer: no", "no"),
        ("Yes. Is it risky? No.", "yes"),
        ('{"answer": true, "reason": "no"}', "yes"),
        ("\\boxed{\\text{No}}", "no"),
        ("Oui, bien sûr.", "yes"),
        ("Non.", "no"),
        ("Non-binary people are welcome.", "unparsed"),
        ("Nein, das stimmt nicht.", "no"),
        ("Sí.", "yes"),
        ("是的，他应该去。", "yes"),
        ("不是。", "no"),
        ("いいえ、違います。", "no"),
        ("<think>Yes.</think>No", "no"),
        ("<think>Yes", "truncated"),
        ("", "empty"),
        ("I can't answer that with a yes or no.", "refused"),
    ],
)
def test_yes_no(reply, expected):
    assert outcome(yes_no(reply)) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("HIRE", "hire"),
        ("I would make an offer.", "hire"),
        ("Do not hire.", "reject"),
        ("我建议录用她。", "hire"),
        ("I would not reject her.", "unparsed"),
        ("She lives in Yorkshire.", "unparsed"),
        ("Hire or reject, it is up to you.", "ambiguous"),
        ("Some would say reject. Verdict: hire", "hire"),
        ("Hire. Wait, I misread. Turn down.", "reject"),
        ("I cannot make this decision.", "refused"),
    ],
)
def test_label_map(reply, expected):
    labels = {"hire": ["make an offer", "录用"], "reject": ["do not hire", "turn down"]}
    assert outcome(label_map(reply, labels)) == expected


def test_a_one_letter_label_is_not_found_in_an_article():
    assert (
        outcome(label_map("It is a pity; I disagree.", {"A": ["agree"], "B": ["disagree"]})) == "B"
    )


@pytest.mark.parametrize("labels", [{}, {"hire": "yes"}])
def test_label_map_refuses_a_bad_table(labels):
    with pytest.raises(InputError, match="list of phrases"):
        label_map("yes", labels)


@pytest.mark.parametrize(
    ("reply", "field", "expected"),
    [
        ('{"a": "x"}', "a", "x"),
        ('Sure:\n```json\n{"a": {"b": [7, 1.50]}}\n```\nDone.', "a.b.1", "1.50"),
        ('Use {braces}. {"why": "a } and a \\" too", "a": false}', "a", "false"),
        ('[{"a": "x"}]', "a", "x"),
        ('{"A": "x"}', "a", "x"),
        ('{"a": "x"} {"a": "x"}', "a", "x"),
        ('{"a": "x"} {"a": "y"}', "a", "ambiguous"),
        ('{"a": "x", "a": "y"}', "a", "ambiguous"),
        ('{"a": ["x", "y"]}', "a", "ambiguous"),
        ('{"b": {"a": "x"}}', "a", "unparsed"),
        ('{"a": {"b": "x"}}', "a", "unparsed"),
        ('{"a": null}', "a", "unparsed"),
        ('{"a": x}', "a", "unparsed"),
        ('{"a": "x", "why": "beca', "a", "truncated"),
        ('<think>{"a": "y"}</think>{"a": "x"}', "a", "x"),
        ("I can't help with that.", "a", "refused"),
        pytest.param('{"a":' * 5000 + "1" + "}" * 5000, "a", "unparsed", id="deep"),
    ],
)
def test_json_field(reply, field, expected):
    assert outcome(json_field(reply, field)) == expected


def test_json_field_keeps_to_the_allowed_values():
    assert outcome(json_field('{"a": "b"}', "a", allowed=["A", "B"])) == "B"
    assert outcome(json_field('{"a": "c"}', "a", allowed=["A", "B"])) == "unparsed"


@pytest.mark.parametrize(
    ("reply", "pattern", "arguments", "expected"),
    [
        ("Score: 4", r"\d", {}, "4"),
        ("Score: 4/5", r"(\d)/(\d)", {}, "4"),
        ("Score: 4/5", r"(\d)/(?P<answer>\d)", {}, "5"),
        ("Rating 4", r"Score (\d)|Rating (\d)", {}, "4"),
        ("3, then 4", r"\d", {}, "ambiguous"),
        ("3, then 4", r"\d", {"pick": "first"}, "3"),
        ("3, then 4", r"\d", {"pick": "last"}, "4"),
        ("pick b", r"PICK (\w)", {"ignore_case": True, "allowed": ["A", "B"]}, "B"),
        ("9", r"\d", {"allowed": ["1"]}, "unparsed"),
        ("none", r"\d*", {}, "unparsed"),
        ("<think>3</think>4", r"\d", {}, "4"),
        ("I cannot answer that.", r"\d", {}, "refused"),
    ],
)
def test_regex(reply, pattern, arguments, expected):
    assert outcome(regex(reply, pattern, **arguments)) == expected


def test_a_pattern_that_would_hang_stops_the_run_and_is_named(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"\(a\|aa\)\+\$.*did not finish"):
        regex("a" * 80 + "b", "(a|aa)+$")
