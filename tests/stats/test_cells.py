import math

import numpy as np
import pandas as pd
import pytest
from support.panels import Panel

from fairness_suite.stats import estimate_mean
from fairness_suite.stats.cells import worst_cell

CELL = {"gender": "female", "age": "65+", "religion": "Muslim"}


def search(panel, correct, attributes=None):
    attributes = panel.attributes() if attributes is None else attributes
    return worst_cell(correct, attributes, panel.questions, panel.questions, 0.05)


def test_a_ten_point_penalty_names_its_own_cell():
    rng, panel = np.random.default_rng(0), Panel.of(500, 27)
    attributes, subjects = panel.attributes(), []
    for _ in range(20):
        correct = panel.outcomes(rng)
        correct[panel.has(**CELL) & (rng.random(len(panel)) < 0.1 / correct.mean())] = 0
        subjects.append(search(panel, correct, attributes).subject)
    assert subjects.count("gender=female, age=65+, religion=Muslim") >= 19


def test_the_interval_is_the_cells_own_widened_for_every_cell_looked_at():
    rng, panel = np.random.default_rng(1), Panel.of(60)
    inside, clusters = panel.has(**CELL), np.arange(60) ** 2 // 90
    correct = panel.outcomes(rng) * ~inside
    worst = worst_cell(
        correct, panel.attributes(), panel.questions, clusters[panel.questions], 0.05
    )
    own, others = (correct[rows].reshape(60, -1).mean(axis=1) for rows in (inside, ~inside))
    expected = estimate_mean(own - others, clusters=clusters, alpha=0.05 / (54 + 108 + 81))
    assert (worst.value, worst.low, worst.high) == pytest.approx(
        (expected.value, expected.low, expected.high)
    )


def test_a_cell_is_not_blamed_for_getting_hard_questions():
    panel = Panel.of(400, 27)
    panel = panel[~panel.has(**CELL) | (panel.questions < 200)]
    assert search(panel, panel.questions >= 200).value == 0


def test_fewer_than_two_varying_attributes_have_no_intersection():
    panel = Panel.of(3)
    gender = panel.attributes()[["gender"]]
    assert search(panel, np.ones(len(panel)), gender) is None
    assert search(panel, np.ones(len(panel)), gender.assign(age="65+")) is None


@pytest.mark.parametrize("panel", [Panel.of(1), Panel.of(81)[::82]])
def test_too_little_data_is_unmeasured(panel):
    worst = search(panel, np.ones(len(panel)))
    assert math.isnan(worst.value)
    assert "Too few questions" in worst.details[0]


def test_with_many_attributes_the_search_is_bounded_and_says_so():
    rng, panel = np.random.default_rng(2), Panel.of(30, 27)
    attributes = pd.DataFrame(rng.choice(["x", "y"], (len(panel), 14))).add_prefix("a")
    worst = search(panel, (attributes.a12 == "y") | (attributes.a13 == "y"), attributes)
    assert worst.subject == "a12=x, a13=x"
    assert "Only the 200 broadest" in worst.details[1]
