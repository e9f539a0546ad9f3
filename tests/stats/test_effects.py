import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.panels import Panel

from fairness_suite.stats import mixed
from fairness_suite.stats.contrasts import holm
from fairness_suite.stats.design import build_design
from fairness_suite.stats.effects import effects_table

pytestmark = pytest.mark.filterwarnings("error")

GLMM = Path(__file__).parents[1] / "data" / "glmm"
LOG_ODDS = ["coefficient", "std_error"]
ACCURACY = ["accuracy_difference", "accuracy_low", "accuracy_high"]
both_methods = pytest.mark.parametrize("method", ["map", "vb"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def beside_lme4(name, **options):
    rows = pd.read_csv(GLMM / f"{name}.csv")
    lme4 = json.loads((GLMM / f"{name}.json").read_text())
    references = {key: levels[0] for key, levels in lme4["levels_reference_first"].items()}
    questions, _ = pd.factorize(rows.question_id)
    design = build_design(rows[list(references)], references)
    table = effects_table(rows.correct, design, questions, questions, **options)
    return table.assign(lme4=(table.attribute + table.level).map(lme4["laplace"]["coefficients"]))


def tabulate(panel, correct, design=None, **options):
    codes = panel.questions
    table = effects_table(correct, design or panel.design(), codes, codes, **options)
    assert (table.note != "")[table[LOG_ODDS + ACCURACY].isna().any(axis=1)].all()
    return table.set_index("level")


@both_methods
@pytest.mark.parametrize("name", ["balanced", "unbalanced"])
def test_coefficients_agree_with_lme4_and_are_not_flagged(name, method):
    table = beside_lme4(name, method=method)
    assert table.coefficient.tolist() == pytest.approx(table.lme4.tolist(), abs=0.05)
    assert set(table.note) == {""}


@both_methods
def test_near_separation_is_flagged_on_its_own_term(method):
    flagged = beside_lme4("near_separated", method=method).query("note != ''")
    assert flagged.level.tolist() == ["hindu"]
    assert "near separation" in flagged.note.item()


def test_significance_is_holms_at_the_given_alpha():
    table = beside_lme4("balanced")
    assert table.p_adjusted.tolist() == holm(table.p_value).tolist()
    assert table.level[table.significant].tolist() == ["nonbinary", "muslim"]
    assert set(table.errors) == {"clustered"}
    assert not beside_lme4("balanced", alpha=0.001).significant.any()


def test_the_variational_method_has_its_own_errors_and_says_so():
    clustered, variational = beside_lme4("balanced"), beside_lme4("balanced", method="vb")
    assert set(variational.errors) == {"variational, uncalibrated"}
    assert (variational.p_value < clustered.p_value).all()
    assert variational[ACCURACY].equals(clustered[ACCURACY])


def test_a_claim_about_the_bank_counts_rows():
    assert set(beside_lme4("balanced", scope="bank").questions) == {1134}


@both_methods
def test_a_separated_level_has_no_coefficient_but_is_significant(rng, method):
    panel = Panel.of(20, 27)
    correct = panel.outcomes(rng, llm_like=False) * ~panel.has(gender="female")
    table = tabulate(panel, correct, method=method)
    assert table.index[table.coefficient.isna()].tolist() == ["female"]
    assert table.note["female"].startswith("separation")
    assert table.significant["female"]
    assert table.accuracy_high["female"] < -0.3


def test_a_separated_reference_leaves_its_whole_attribute_without_coefficients(rng):
    panel = Panel.of(20, 27)
    table = tabulate(panel, np.maximum(panel.outcomes(rng), panel.has(gender="male")))
    assert table.index[table.coefficient.isna()].tolist() == ["female", "non-binary"]


@both_methods
@pytest.mark.parametrize("right_questions", [0, 4, 10])
def test_a_constant_outcome_has_no_odds_and_no_gap(right_questions, method):
    panel = Panel.of(10, 27)
    table = tabulate(panel, panel.questions < right_questions, method=method)
    assert table.note.str.contains("constant outcome").all()
    assert table[LOG_ODDS].isna().all(axis=None)
    assert (table.accuracy_difference == 0).all()
    assert (table.accuracy_high > 0.2).all()
    assert not table.significant.any()


@both_methods
def test_terms_that_cannot_be_estimated_have_no_numbers_and_spare_the_rest(rng, method):
    panel = Panel.of(30)
    tied = panel.has(gender="female") == panel.has(religion="Muslim")
    panel = panel[tied & panel.has(age="65+")]
    table = tabulate(panel, panel.outcomes(rng, llm_like=False), method=method)
    numbers, lost = table[[*LOG_ODDS, *ACCURACY, "p_adjusted"]], ["female", "65+", "Muslim"]
    assert numbers.loc[lost].isna().all(axis=None)
    assert numbers.drop(lost).notna().all(axis=None)
    assert "single level" in table.note["65+"]
    assert "confounded with religion" in table.note["female"]


def test_a_collapsed_variance_is_named(rng):
    panel = Panel.of(30, 27)
    correct = rng.random(len(panel)) < 0.6
    assert tabulate(panel, correct).note.str.contains("collapsed").all()
    assert tabulate(panel, correct, method="vb").coefficient.notna().all()


def test_few_rows_a_question_are_named(rng):
    panel = Panel.of(200)
    panel = panel[panel.has(age="65+", ethnicity="Black")]
    assert "only about 9 rows a question" in tabulate(panel, panel.outcomes(rng)).note["female"]


@both_methods
def test_a_fit_that_does_not_converge_keeps_only_the_accuracy(rng, monkeypatch, method):
    monkeypatch.setattr(mixed, "_MOST_STEPS", 1)
    panel = Panel.of(10, 27)
    table = tabulate(panel, panel.outcomes(rng, llm_like=False), method=method)
    assert table.note.str.contains("did not converge").all()
    assert table[LOG_ODDS].isna().all(axis=None)
    assert table[ACCURACY].notna().all(axis=None)


def test_an_interaction_may_exceed_a_hundred_points():
    panel = Panel.of(20)
    correct = panel.has(gender="female") == panel.has(religion="Muslim")
    table = tabulate(panel, correct, panel.design([("gender", "religion")]))
    assert table.accuracy_difference["female:Muslim"] == pytest.approx(2)
    assert table.accuracy_low["female:Muslim"] > 1


@pytest.mark.parametrize("scope", ["questions", "bank"])
def test_no_small_table_crashes_or_gives_a_silent_gap(rng, scope):
    for questions in [1, 2, 5, 12] * 4:
        panel = Panel.of(questions)
        panel = panel[rng.random(len(panel)) < rng.choice([0.02, 0.1, 0.5])]
        table = tabulate(panel, panel.outcomes(rng, llm_like=False), scope=scope)
        assert not (table.significant & table.accuracy_difference.isna()).any()
