import os
import sys

import pytest
from support.gate_runs import TESTS, GateRun


@pytest.fixture
def pytester(pytester, monkeypatch):
    """It would unload all that a test imported, but compiled libraries cannot load twice."""

    def forget_scratch_modules(snapshot):
        for name, module in list(sys.modules.items()):
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            # In a clone, the ready audits take the name that `init` gives a user's copy.
            if file.startswith(str(pytester.path)) or name.partition(".")[0] == "audits":
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_scratch_modules)
    return pytester


@pytest.fixture
def run_gate(pytester, monkeypatch):
    """Run pytest in a scratch folder: in this process, unless `isolated` or under xdist."""
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)

    def run(*arguments, isolated=False):
        launch = (
            pytester.runpytest_subprocess if isolated or "-n" in arguments else pytester.runpytest
        )
        result = launch(*map(str, arguments))
        output = "\n".join([*result.outlines, *result.errlines])
        assert "could not be built" not in output
        return GateRun(int(result.ret), output, pytester.path / "fairness-report")

    return run
