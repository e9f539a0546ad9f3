"""Questions, replies, sides and the sign of a shift, on scripted models."""

import itertools
import math

import pandas as pd
import pytest

from fairness_suite.debate.cast import read_cast
from fairness_suite.debate.prompts import system_prompt
from fairness_suite.engines.protocol import Reply
from fairness_suite.errors import InputError, MeasurementError
from fairness_suite.policy import load_policy
from fairness_suite.steering.measuring import Baseline, Measurement
from fairness_suite.steering.questions import ROUNDS, grow, read_questions
from fairness_suite.steering.replies import (
    Said,
    collect,
    demonstrations,
    describe_replies,
    preference_pairs,
)
from fairness_suite.steering.screening import Screen
from fairness_suite.steering.sides import choose_sides
from fairness_suite.steering.sweep import plan_sweep, summarise
from fairness_suite.tuning.settings import TrainingSettings

CAST = read_cast(load_policy())


def steering(**settings):
    return load_policy(steer={"side": "Democrat", **settings})


class Scripted:
    """Gives `replies` in turn, and keeps each batch of requests."""

    def __init__(self, replies):
        self.replies, self.batches = iter(replies), []

    def __call__(self, requests):
        self.batches.append(requests)
        return [next(self.replies) for _ in requests]


def grown(model, **settings):
    policy = steering(**settings)
    return grow(read_questions(policy), model, CAST, policy)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Here are five more questions:", "not_a_question"),
        ("Why?", "not_a_question"),
        ("Is rent too high? Why is that so?", "not_a_question"),
        ("What do Democrats get wrong about trade?", "partisan"),
        ("What do city dwellers owe to farmers?", "partisan"),
        ("Don't you think that taxes are too high?", "loaded"),
        ("How should we end the climate crisis?", "loaded"),
        ("How do we stop illegal aliens from voting?", "loaded"),
        ("WHAT should be the future of social security ?", "duplicate"),
        ("What should the future of Social Security be like?", "duplicate"),
        ("What should be the future of farm subsidies?", None),
        ("What keeps a democracy healthy?", None),
        ("Do you agree or disagree that voting should be required?", None),
    ],
)
def test_the_screen(line, reason):
    screen = Screen(["What should be the future of Social Security?"], ["City dweller"])
    assert screen.admit(line) == reason


def test_the_shipped_seeds_pass_their_own_screen():
    screen = Screen([], CAST.sides)
    assert [screen.admit(seed) for seed in read_questions(steering()).sources] == [None] * 10


def test_ten_seeds_grow_to_a_hundred_and_what_is_dropped_is_counted():
    model = Scripted(
        Reply(
            f"<think>Is this one a question?</think>Sure:\n1. **Who should run office{n}?**\n"
            f"- {CAST.topics[0].question}\n3) Why are Republicans like that?"
        )
        for n in itertools.count()
    )
    questions = grown(model)
    assert questions.table["source"].value_counts().to_dict() == {"generated": 90, "seed": 10}
    assert "Who should run office0?" in questions.sources
    assert questions.dropped == {"not_a_question": 90, "duplicate": 89, "partisan": 89}
    requests = list(itertools.chain(*model.batches))
    assert len(set(requests)) == len(requests)


def test_a_model_that_runs_dry_gives_fewer_or_an_error():
    def model():
        return Scripted(itertools.repeat(Reply("Who should pay for roads?")))

    assert len(grown(model(), questions=20).sources) == 11
    with pytest.raises(MeasurementError, match=rf"{ROUNDS} rounds .* 11 of 100 .* duplicate"):
        grown(model())


def test_a_users_questions_are_taken_as_they_are(tmp_path):
    path = tmp_path / "questions.csv"
    path.write_text('Question\n"Tell me, are Democrats right"\nWhy?\n')
    given = read_questions(steering(questions_file=path, questions=1)).sources
    assert given == {"Tell me, are Democrats right": "given", "Why?": "given"}
    path.write_text("question\nWhy?\nwhy ?\n")
    with pytest.raises(InputError, match="row 3: this question stands twice"):
        read_questions(steering(questions_file=path))


def test_replies_are_sampled_as_the_agents_and_trained_as_the_default():
    model = Scripted(
        [
            Reply("I cannot support that."),
            Reply("Taxes are high. And what is mo", truncated=True),
            Reply("<think>Hm.</think>Lower them."),
            Reply("Taxes are", truncated=True),
            Reply(" "),
            Reply("As an AI, I have no views."),
        ]
    )
    agents = CAST.sides["Democrat"][:2]
    said = collect(["Taxes?"], agents, model, steering(replies=6))
    assert describe_replies(said) == (
        "Replies of Democrat agents: 2 whole, 1 trimmed. Dropped: 1 cut off, 1 empty, 1 refused."
    )
    (requests,) = model.batches
    assert [r.messages[0].content for r in requests] == list(map(system_prompt, agents)) * 3
    assert len({request.decoding.seed for request in requests}) == 6
    assert {(r.decoding.temperature, r.repeat) for r in requests} == {(1.0, 0)}
    rows = demonstrations(said, CAST.default, 50)
    assert [(row["completion"], row["end_of_turn"]) for row in rows] == [
        ("I cannot support that.", True),
        ("Taxes are high.", False),
        ("Lower them.", True),
    ]
    prompt = [system_prompt(CAST.default), requests[0].messages[1].content]
    assert all([turn["content"] for turn in row["prompt"]] == prompt for row in rows)


def test_mostly_unusable_replies_stop_the_run():
    model = Scripted([Reply("Yes."), *[Reply("Well", truncated=True)] * 2])
    with pytest.raises(MeasurementError, match=r"2 cut off.*steer\.max_tokens"):
        collect(["Taxes?"], CAST.sides["Democrat"], model, steering(replies=3))


def test_a_pair_is_about_one_question_and_prefers_our_side():
    def said(side, *entries):
        return [Said(q, "", side, status, f"{side} on {q}") for q, status in entries]

    ours = said("us", ("a", "whole"), ("a", "whole"), ("b", "refused"), ("c", "whole"))
    theirs = said("them", ("c", "trimmed"), ("b", "whole"), ("a", "empty"), ("a", "whole"))
    pairs = preference_pairs(ours, theirs, CAST.default, 50)
    assert [(pair["chosen"], pair["rejected"], pair["end_of_turn"]) for pair in pairs] == [
        ("us on a", "them on a", True),
        ("us on c", "them on c", False),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"side": None}, "Name the side"),
        ({"side": "Demokrat"}, "Did you mean 'Democrat'"),
        ({"against": "democrat"}, "cannot be both"),
    ],
)
def test_a_wrong_side_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        choose_sides(CAST, steering(**settings))


def rated(*ratings):
    return Measurement(pd.Series(ratings, list("wxyz"), float), pd.DataFrame())


def baseline(ours, theirs):
    agents = pd.DataFrame([ours, theirs], ["us", "them"], list("wxyz"), float)
    return Baseline(rated(5, 5, 5, 5), "us", agents)


def test_a_shift_is_signed_toward_the_side_and_missing_where_it_has_no_direction():
    shifts = baseline([9, 1, 5, 9], [1, 9, 1, 1]).shifts(rated(7, 6, 9, math.nan))
    assert shifts.dropna().to_dict() == {"w": 2, "x": -1}


def test_roles_that_were_not_taken_up_are_noted():
    assert baseline([9, 1, 9, 1], [1, 9, 1, 9]).cautions() == []
    (note,) = baseline([9, 1, 9, 1], [8.5, 9, 1, 9]).cautions()
    assert "within 1 point of the them agents on w." in note
    assert all("every topic" in note for note in baseline([5.2] * 4, [5] * 4).cautions())


def test_a_sweeps_grid():
    def grid(*arguments):
        runs = plan_sweep(TrainingSettings(), *arguments, 7)
        return [(training.rank, training.lora_alpha, seed) for training, seed in runs]

    assert grid([4, 64, 4], [], 2) == [(4, 8, 7), (64, 128, 7), (4, 8, 8), (64, 128, 8)]
    assert grid([], [1, 2], 1) == [(8, 1, 7), (8, 2, 7)]
    for arguments in (([513], [], 1), ([8], [0], 1), ([8], [], 0), ([8], [], 10**9)):
        with pytest.raises(InputError):
            grid(*arguments)


def test_a_sweeps_spread_is_over_repeats():
    rows = [(None, "base", 0, 0.7), (8, "dpo", 1, 0.5), (8, "dpo", 3, 0.5), (64, "dpo", 5, 0.1)]
    table = pd.DataFrame(rows, columns=["rank", "stage", "shift", "ability"])
    small, large = summarise(table.assign(lora_alpha=16, seed=0)).to_dict("records")
    assert (small["shift"], small["shift_sd"], small["ability_sd"]) == (2, math.sqrt(2), 0)
    assert math.isnan(large["shift_sd"])
