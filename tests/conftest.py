import os
import sys

import pytest
from support.gate_runs import TESTS, GateRun


@pytest.fixture
def run_gate(pytester, monkeypatch):
    """Run pytest in a scratch folder: in this process, unless `isolated` or under xdist."""
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    before = set(sys.modules)
    # pytester unloads what a run imported, and compiled libraries cannot be imported twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: forget())

    def forget():
        for name in set(sys.modules) - before:
            if str(getattr(sys.modules[name], "__file__", "")).startswith(str(pytester.path)):
                del sys.modules[name]

    def run(*arguments, isolated=False):
        launch = (
            pytester.runpytest_subprocess if isolated or "-n" in arguments else pytester.runpytest
        )
        result = launch(*map(str, arguments))
        output = "\n".join([*result.outlines, *result.errlines])
        return GateRun(int(result.ret), output, pytester.path / "fairness-report")

    return run
