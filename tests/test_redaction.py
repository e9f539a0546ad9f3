import pytest

from fairness_suite.redaction import scrubber
from fairness_suite.report.record import scrubbed


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        ("OPENAI_API_KEY_PROD", True),
        ("MYAPIKEY", True),
        ("hf_token", True),
        ("HF_TOKEN_PATH", False),
        ("MAX_TOKENS", False),
    ],
)
def test_a_variable_is_known_for_a_key_by_its_name(monkeypatch, name, is_secret):
    monkeypatch.setenv(name, "a-long-value")
    assert ("a-long-value" not in scrubber()("it said a-long-value")) == is_secret


def test_keys_are_taken_out_of_a_command_wherever_it_stands():
    command = ["run", "-e", "HF_TOKEN=one", "--api-key", "two", "--max-tokens", "3"]
    expected = ["run", "-e", "HF_TOKEN=[redacted]", "--api-key", "[redacted]", "--max-tokens", "3"]
    assert scrubbed({"settings": {"command": command}}) == {"settings": {"command": expected}}
