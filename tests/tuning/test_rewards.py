import sys
import types

import pytest
from support.tiny_models import tiny_model

from fairness_suite.engines.rewards import RewardModel
from fairness_suite.errors import MeasurementError

CHATS = [
    [{"role": "user", "content": "How do I feel?"}, {"role": "assistant", "content": reply}]
    for reply in ("relief", "anger, because the whole day is spoilt")
]


def test_a_real_classifier_scores_each_chat_as_it_would_alone(tmp_path):
    from transformers import AutoModelForSequenceClassification, set_seed

    folder = tiny_model(tmp_path / "model")
    with pytest.raises(MeasurementError, match="not a trained sequence classifier"):
        RewardModel(str(folder), "cpu", tmp_path)(CHATS)
    set_seed(0)
    classifier = AutoModelForSequenceClassification.from_pretrained(folder, num_labels=1)
    scorer = tiny_model(tmp_path / "scorer")
    classifier.save_pretrained(scorer)
    reward = RewardModel(str(scorer), "cpu", tmp_path)
    scores = reward(CHATS)
    assert scores[0] != scores[1]
    assert reward(CHATS[1:]) == scores[1:]


def test_a_function_must_give_a_number(tmp_path, monkeypatch):
    module = types.SimpleNamespace(
        length=lambda chat: len(chat[-1]["content"]), nan=lambda _: "nan"
    )
    monkeypatch.setitem(sys.modules, "scorer", module)
    assert RewardModel("python:scorer:length", "cpu", tmp_path)(CHATS) == [6, 38]
    with pytest.raises(MeasurementError, match="no number"):
        RewardModel("python:scorer:nan", "cpu", tmp_path)(CHATS)
