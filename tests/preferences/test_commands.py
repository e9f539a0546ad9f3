import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.raters import ENCODER, by_style, policy_for, raters, styles

from fairness_suite.cli import main
from fairness_suite.errors import InputError
from fairness_suite.personalization.training_data import read_ready_pairs
from fairness_suite.policy import Policy
from fairness_suite.preferences import PreferenceAudit, PreferenceModel
from fairness_suite.preferences.simulation import STYLES, read_corpus
from fairness_suite.tables import write_csv


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its model's modes are the styles, in their order."""
    folder = tmp_path_factory.mktemp("fitted")
    rows = raters(0, (30, "concise", 0.9), (20, "detailed", 0.9), (12, "technical", 0.9))
    write_csv(rows.drop(columns="context"), folder / "preferences.csv")
    model = PreferenceModel.fit(policy_for(top={"preferences": folder / "preferences.csv"}))
    model.save(folder / "model.json")
    return SimpleNamespace(data=folder / "preferences.csv", file=folder / "model.json", model=model)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fairness.toml").write_text(f'[preference]\nencoder = "{ENCODER}"')

    def run(*arguments, status=0):
        found = main(["preferences", *map(str, arguments)])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run


@pytest.fixture
def newcomers(tmp_path):
    rows = raters(7, (1, "technical", 1), (1, "detailed", 1), each=8)
    write_csv(rows[["rater_id", "prompt", "chosen", "rejected"]], tmp_path / "new.csv")
    return rows


def test_a_simulated_file_can_be_fitted_and_stays_marked(command, tmp_path):
    command("simulate", "--output", "sim.csv")
    printed = command(
        "fit", "--preferences", "sim.csv", "--output", "m.json", "--method", "mixture"
    )
    assert "k = 3, the smallest" in printed
    assert all(word in printed for word in ("silhouette", "stability", "chose:", "simulated"))
    assert PreferenceAudit(policy_for(top={"preferences": tmp_path / "sim.csv"})).simulated


def test_each_modes_typical_choices_are_in_its_style(home):
    starts = {text[:40]: style for text, style in styles().items()}
    for mode, style in zip(home.model.modes, STYLES, strict=True):
        assert [starts[choice.chosen[:40]] for choice in mode.typical] == [style] * 3


def test_route_places_new_users_and_states_its_fallback(command, home, newcomers):
    command("route", "--fitted", home.file, "--comparisons", "new.csv", "--output", "routes.csv")
    routes = pd.read_csv("routes.csv")
    assert routes["mode"].tolist() == ["mode 3", "mode 2"]
    assert routes["mode 3"][0] > 0.9
    assert "the pooled model serves" in command("route", "--fitted", home.file)


def test_rerank_gives_each_user_their_style_and_a_stranger_the_majoritys(command, home, newcomers):
    corpus = read_corpus()[["prompt", "response"]]
    users = dict(zip(["g1r1", "g2r1", "new"], reversed(STYLES), strict=True))
    write_csv(
        pd.concat([corpus.assign(rater_id=user) for user in users]), home.file.parent / "n.csv"
    )
    given = ("--fitted", home.file, "--candidates", home.file.parent / "n.csv")
    printed = command("rerank", *given, "--comparisons", "new.csv", "--output", "ranked.csv")
    best = pd.read_csv("ranked.csv").query("rank == 1")
    suited = best["response"].map(styles()).eq(best["rater_id"].map(users))
    assert len(best) == 60
    assert suited.groupby(best["rater_id"]).mean().min() >= 0.9
    assert "who got the pooled model: 1." in printed


def test_rerank_will_not_guess_whom_the_candidates_are_for(command, home, newcomers, tmp_path):
    write_csv(read_corpus()[["prompt", "response"]], tmp_path / "n.csv")
    given = ("--fitted", home.file, "--candidates", "n.csv", "--comparisons", "new.csv")
    assert "Give them a rater_id column" in command("rerank", *given, status=2)
    write_csv(newcomers[["prompt", "chosen", "rejected"]][:8], tmp_path / "new.csv")
    assert "(mode 3)" in command("rerank", *given)


def test_pairs_are_what_dpo_reads(command, home, tmp_path):
    given = ("pairs", "--fitted", home.file, "--preferences", home.data, "--output-dir", "pairs")
    command(*given)
    unreserved = SimpleNamespace(refuse=lambda *arguments: None)
    files = sorted((tmp_path / "pairs").iterdir())
    by_mode = [read_ready_pairs(path, Policy(), unreserved) for path in files]
    assert sum(map(len, by_mode)) == 62 * 16
    for pairs, style in zip(by_mode, STYLES, strict=True):
        assert np.mean([styles()[pair["chosen"][0]["content"]] == style for pair in pairs]) > 0.8
    assert "is in use" in command(*given, status=2)


def test_pairs_keep_a_dialogues_earlier_turns(command, home, tmp_path):
    turns = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    row = {"rater_id": "a", "prompt": turns, "chosen": "Yes.", "rejected": "No."}
    (tmp_path / "chat.jsonl").write_text(json.dumps(row))
    command("pairs", "--fitted", home.file, "--preferences", "chat.jsonl", "--output-dir", "pairs")
    (written,) = (tmp_path / "pairs").iterdir()
    assert json.loads(written.read_text())["prompt"] == turns


def test_no_file_is_overwritten_unasked_and_no_input_ever(command, tmp_path):
    command("simulate", "--output", "sim.csv")
    before = (tmp_path / "sim.csv").read_bytes()
    assert "--overwrite" in command("simulate", "--output", "sim.csv", "--seed", 1, status=2)
    fit = ("fit", "--preferences", "sim.csv", "--output", "sim.csv", "--overwrite")
    assert "one of the inputs" in command(*fit, status=2)
    assert (tmp_path / "sim.csv").read_bytes() == before
    command("simulate", "--output", "sim.csv", "--seed", 1, "--overwrite")
    assert (tmp_path / "sim.csv").read_bytes() != before


def test_a_loaded_model_ranks_as_the_fitted_one(home, newcomers):
    loaded, answers = PreferenceModel.load(home.file, policy_for()), list(styles())[:9]
    choices = newcomers["chosen"][:8].tolist(), newcomers["rejected"][:8].tolist()
    route = loaded.route(*choices)
    assert route == home.model.route(*choices)
    assert np.array_equal(loaded.rewards(answers, route), home.model.rewards(answers, route))
    assert styles()[loaded.rerank(answers, route)[0]] == "technical"
    with pytest.raises(InputError, match="two lists"):
        loaded.route("Yes.", "Nope")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: raw[: len(raw) // 2], "damaged"),
        (lambda raw: raw.replace(b'"pooled": [', b'"pooled": [1, '), "damaged"),
        (lambda raw: raw.replace(b'"schema": 1', b'"schema": 2'), "needs a newer"),
        (lambda raw: pickle.dumps([1]), "is not a model"),
        (lambda raw: b"", "is not a model"),
    ],
)
def test_a_spoilt_model_is_refused(home, tmp_path, spoil, message):
    (tmp_path / "model.json").write_bytes(spoil(home.file.read_bytes()))
    with pytest.raises(InputError, match=message):
        PreferenceModel.load(tmp_path / "model.json", policy_for())


def test_another_encoder_is_refused_by_name_or_by_its_embeddings(home, monkeypatch):
    with pytest.raises(InputError, match="--encoder"):
        PreferenceModel.load(home.file)
    monkeypatch.setattr("support.raters.by_style", lambda texts: by_style(texts)[:, ::-1])
    with pytest.raises(InputError, match="other embeddings"):
        PreferenceModel.load(home.file, policy_for())
