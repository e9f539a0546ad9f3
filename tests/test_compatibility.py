"""What the first release stored, in tests/data/first_release, still opens."""

import shutil

import pytest
from support.commands import command
from support.gate_runs import READY, TESTS, GateRun


@pytest.fixture
def stored(pytester):
    shutil.copytree(TESTS / "data" / "first_release", pytester.path, dirs_exist_ok=True)
    return pytester.path


def test_its_report_verifies_and_shows(stored):
    status, printed = command("verify", "report", "--model=python:adder:reply", "--revision=1")
    assert (status, "2 of 2 checks recomputed" in printed) == (0, True)
    assert "What is 7 plus 7?" in command("show", "report", "q7")[1]


def test_its_policy_runs_from_its_cache_with_its_report_as_the_baseline(stored, run_gate):
    shutil.copytree(stored / "report", stored / "old")
    ran = run_gate(*READY, "-k", "not test_panel", "--fairness-baseline=old")
    run = GateRun(ran.status, ran.output, stored / "report")
    assert run.report["usage"].get("requests", 0) == 0
    assert (run.verdicts["accuracy_gap"], run.check("gap_change")["estimate"]) == ("pass", 0)
    assert [attempt["decision"] for attempt in run.report["attempts"]] == ["pass"]
