import numpy as np
import pytest
from statsmodels.genmod.bayes_mixed_glm import BinomialBayesMixedGLM
from support.panels import Panel

from fairness_suite.stats.mixed import fit_mixed


def fit(panel, correct, method="map", clusters=None):
    clusters = panel.questions if clusters is None else clusters
    return fit_mixed(correct, panel.design().matrix, panel.questions, clusters, method)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("method", ["map", "vb"])
@pytest.mark.parametrize("llm_like", [False, True])
def test_the_optimum_is_statsmodels_own(method, llm_like):
    panel = Panel.of(24, 27)
    correct = panel.outcomes(np.random.default_rng(0), llm_like=llm_like)
    exog = np.column_stack([np.ones(len(panel)), panel.design().matrix])
    model = BinomialBayesMixedGLM(correct, exog, np.eye(24)[panel.questions], np.zeros(24, int))
    theirs, ours = getattr(model, f"fit_{method}")(rng=0), fit(panel, correct, method)
    assert ours.converged
    assert ours.coefficients == pytest.approx(theirs.fe_mean[1:], abs=1e-3)
    if method == "vb":
        assert ours.std_errors == pytest.approx(theirs.fe_sd[1:], abs=1e-3)


@pytest.mark.parametrize("method", ["map", "vb"])
def test_a_fit_repeats_exactly_and_leaves_global_random_state_alone(method):
    panel = Panel.of(12, 27)
    correct = panel.outcomes(np.random.default_rng(1), llm_like=False)
    before = str(np.random.get_state())
    first, second = fit(panel, correct, method), fit(panel, correct, method)
    assert np.array_equal(first.coefficients, second.coefficients)
    assert str(np.random.get_state()) == before


def test_the_variational_fit_survives_many_questions_that_are_always_right():
    panel = Panel.of(42)
    correct = panel.outcomes(np.random.default_rng(5))
    variational = fit(panel, correct, "vb")
    assert variational.converged
    assert variational.coefficients == pytest.approx(fit(panel, correct).coefficients, abs=0.03)


def test_errors_match_the_spread_of_fits_when_effects_vary_by_question():
    rng, panel = np.random.default_rng(2), Panel.of(42)
    fits = [fit(panel, panel.outcomes(rng, llm_like=False, variation=1)) for _ in range(40)]
    spread = np.sqrt(np.mean([each.coefficients**2 for each in fits]))
    assert np.mean([each.std_errors for each in fits]) == pytest.approx(spread, rel=0.15)


def test_copies_of_a_question_in_one_cluster_add_no_precision():
    panel, copies = Panel.of(30), Panel.of(120)
    correct = panel.outcomes(np.random.default_rng(3), llm_like=False)
    copied = fit(copies, np.tile(correct, 4), clusters=copies.questions % 30)
    assert copied.std_errors == pytest.approx(fit(panel, correct).std_errors, rel=0.02)
