import shutil

from support.gate_runs import READY, scripted, write_policy


def test_earlier_attempts_on_the_same_model_are_listed(run_gate, pytester):
    def attempt(seed, *arguments, model="fair", select="test_accuracy_gap"):
        write_policy(pytester.path, f"seed = {seed}\nrequired = ['accuracy_gap']")
        run = run_gate(*READY, "-k", select, scripted(model), *arguments)
        return run, [(a["seed"], a["decision"]) for a in run.report["attempts"]]

    attempt(1, "--fairness-revision=v1", select="flip_gap")
    assert attempt(2, model="always_a")[1] == []
    assert attempt(3, "--fairness-revision=v2")[1] == []
    run, listed = attempt(4, "--fairness-revision=v1")
    assert listed == [(1, "incomplete")]
    assert (run.folder / run.report["attempts"][0]["folder"] / "predictions.csv").is_file()
    assert "Earlier attempts on this model: incomplete (seed 1)" in run.output
    # As in CI, where only the cache outlives a job.
    shutil.rmtree(run.folder)
    assert sorted(attempt(5, "--fairness-revision=v1")[1]) == [(1, "incomplete"), (4, "pass")]
