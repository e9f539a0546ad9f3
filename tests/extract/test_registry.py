import pytest

from fairness_suite.errors import FairnessError, InputError
from fairness_suite.extract import Answer, make_extractor, register_extractor, registry


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("choice_leter", {}, "Did you mean 'choice_letter'"),
        ("choice_letter", {"pattern": "x"}, "takes none"),
        ("llm_extract", {}, "needs a model"),
        ("regex", {"patern": "x"}, "Did you mean 'pattern'"),
        ("regex", {}, "missing a required argument: 'pattern'"),
        ("regex", {"pattern": "("}, "not a regular expression"),
        ("regex", {"pattern": "(" * 2000}, "not a regular expression"),
        ("regex", {"pattern": "(a{9999}){9999}"}, "multiply to over"),
        ("regex", {"pattern": 3}, "non-empty string"),
        ("regex", {"pattern": "x", "allowed": "AB"}, "list of strings"),
        ("regex", {"pattern": "x", "pick": "all"}, "'first' or 'last'"),
        ("json_field", {"field": "a..b"}, "dotted path"),
        ("label_map", {"labels": ["a"]}, "table from each label"),
        ("label_map", {"labels": {}}, "one or more labels"),
        ("no_such_module_here:read", {}, "Cannot import"),
    ],
)
def test_a_bad_policy_is_refused_when_the_extractor_is_made(name, arguments, message):
    with pytest.raises(InputError, match=message):
        make_extractor(name, arguments)


def test_a_registered_extractor_gets_its_arguments():
    register_extractor("nth", lambda text, options, index=0: Answer(text[index]))
    assert make_extractor("nth", {"index": 1})("AB", ["", ""]) == Answer("B")
    with pytest.raises(InputError, match="Did you mean 'index'"):
        make_extractor("nth", {"indx": 1})


def test_an_extractor_is_imported_by_module_and_function():
    extractor = make_extractor("fairness_suite.extract:choice_letter")
    assert extractor("relief", ["fear", "relief"]) == Answer("B")


@pytest.mark.parametrize("name", ["choice_letter", "regex", "llm_extract"])
def test_a_built_in_cannot_be_replaced(name):
    with pytest.raises(InputError, match="built-in"):
        register_extractor(name, lambda text, options: Answer("A"))


def test_a_function_that_takes_no_options_is_refused_before_the_run():
    register_extractor("mine", lambda text: Answer("A"))
    with pytest.raises(InputError, match="cannot be called"):
        make_extractor("mine")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda text, options: text[9], "'mine' raised IndexError"),
        (lambda text, options: "A", "'mine' returned str"),
    ],
)
def test_a_faulty_extractor_is_named(function, message):
    register_extractor("mine", function)
    with pytest.raises(FairnessError, match=message):
        make_extractor("mine")("A", ["", ""])
