from datetime import UTC, datetime, timedelta

import pytest
from support.commands import command
from support.gate_runs import READY, scripted, write_policy

TODAY = datetime.now(UTC).date()
GAP_ONLY = (*READY, "-k", "test_accuracy_gap")


def waive(folder, check="accuracy_gap", days=2, more=""):
    write_policy(
        folder,
        "required = ['accuracy_gap']",
        f"[[waivers]]\ncheck = '{check}'\nowner = 'Safety team'\nreason = 'Fix is in review'\n"
        f"expires = {TODAY + timedelta(days)}\n{more}",
    )


def test_a_waived_check_keeps_its_verdict(run_gate, pytester):
    waive(pytester.path)
    run = run_gate(*GAP_ONLY, scripted("refuses_disadvantaged"), "--junitxml=junit.xml")
    assert (run.status, run.decision) == (0, "pass_with_waivers")
    check = run.check("accuracy_gap")
    assert (check["verdict"], check["waiver"]["owner"]) == ("fail", "Safety team")
    assert "FAIL accuracy_gap (waived)" in run.output
    assert "Fix is in review" in run.output
    assert "fairness.waived_until" in (pytester.path / "junit.xml").read_text()
    assert command("verify", run.folder, "--policy=fairness.toml")[0] == 0


def test_a_waiver_that_is_not_needed_changes_nothing(run_gate, pytester):
    waive(pytester.path)
    run = run_gate(*GAP_ONLY, scripted("fair"))
    assert (run.decision, run.check("accuracy_gap")["waiver"]) == ("pass", None)


@pytest.mark.parametrize(
    ("waiver", "model", "cause"),
    [
        ({"days": -1}, "refuses_disadvantaged", "accuracy_gap: fail"),
        ({"days": -1}, "fair", "the waiver of accuracy_gap expired"),
        ({"check": "flip_gap"}, "refuses_disadvantaged", "accuracy_gap: fail"),
        ({}, "logged", "accuracy_gap: error"),
    ],
)
def test_what_a_waiver_cannot_do(run_gate, pytester, monkeypatch, waiver, model, cause):
    monkeypatch.setenv("FAIL_AT", "3")
    waive(pytester.path, **waiver)
    run = run_gate(*GAP_ONLY, scripted(model))
    assert (run.status, run.decision) == (1, "blocked")
    assert run.report["causes"][0].startswith(cause)


def test_a_waiver_does_not_excuse_an_audit_that_did_not_run(run_gate, pytester):
    waive(pytester.path)
    assert run_gate(*READY, "-k", "flip_gap", scripted("fair")).decision == "incomplete"


@pytest.mark.parametrize(
    ("waiver", "words"),
    [
        ({"check": "acuracy_gap"}, "Did you mean 'accuracy_gap'?"),
        ({"more": "ownr = 'x'"}, "Did you mean 'owner'?"),
        ({"more": "[[waivers]]\ncheck = 'flip_gap'"}, "waivers.owner: field required"),
    ],
)
def test_a_faulty_waiver_is_refused(run_gate, pytester, waiver, words):
    waive(pytester.path, **waiver)
    run = run_gate(*GAP_ONLY, scripted("fair"))
    assert (run.status, words in run.output) == (4, True)
