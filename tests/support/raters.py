"""Raters with known tastes, an encoder that needs no model, and quick audits of both."""

import functools
import zlib

import numpy as np
import pandas as pd

from fairness_suite.policy import load_policy
from fairness_suite.preferences import PreferenceStudy
from fairness_suite.preferences.comparisons import assign_folds, embed_comparisons, judgement_codes
from fairness_suite.preferences.crossfit import cross_fit
from fairness_suite.preferences.modes import Trainer
from fairness_suite.preferences.scores import UNROUTED, margin_column, mode_name
from fairness_suite.preferences.simulation import STYLES, read_corpus, simulate_raters
from fairness_suite.verdicts import judge

ENCODER = "python:support.raters:by_style"
DIMENSIONS = 12


@functools.cache
def styles():
    corpus = read_corpus()
    return dict(zip(corpus["response"], corpus["style"], strict=True))


@functools.cache
def _vector(text, noise):
    vector = np.random.default_rng(zlib.crc32(text.encode())).normal(0, noise, DIMENSIONS)
    if text in styles():
        vector[STYLES.index(styles()[text])] += 1
    return vector


def by_style(texts, noise=0.3):
    """An answer's style, blurred by noise of its own: some answers mislead every model."""
    return np.array([_vector(text, noise) for text in texts], dtype=np.float32)


def by_style_alone(texts):
    return by_style(texts, noise=0.01)


def policy_for(seed=0, top=None, **preference):
    return load_policy(seed=seed, preference={"encoder": ENCODER, **preference}, **(top or {}))


def raters(seed, *groups, each=16):
    """Each group is (raters, favourite style, consistency). They are named g1, g2 and so on."""
    frames = []
    for number, (count, style, consistency) in enumerate(groups, 1):
        frame = simulate_raters(
            seed=seed * 100 + number,
            raters=count,
            comparisons=count * each,
            shares={style: 1},
            consistency={style: consistency},
        )
        frames.append(frame.assign(group=f"g{number}", rater_id=f"g{number}" + frame["rater_id"]))
    return pd.concat(frames, ignore_index=True).assign(context="")


def three_styles(seed, count=20, consistencies=(0.85, 0.85, 0.85), each=16):
    groups = zip([count] * 3, STYLES, consistencies, strict=True)
    return raters(seed, *groups, each=each)


def score_table(rater, group, margins, system="reward_model", fold=1):
    prompts = [f"p{row % 20}" for row in range(len(margins))]
    columns = {"rater_id": rater, "group": group, "prompt_id": prompts, "mode": "", "fold": fold}
    flags = {"discovered": False, "simulated": False}
    return pd.DataFrame({**columns, **flags, margin_column(system): margins})


def cross_fitted(rows, system, policy, embed=by_style, discover=False):
    """The study that a whole audit would give, without the fits that only the report needs."""
    settings, comparisons = policy.preference, embed_comparisons(rows, embed)
    folds = assign_folds(rows, settings.split, settings.folds, policy.seed)
    methods, groups, reference = [settings.method] * (system == "pa_rlhf"), rows["group"], None
    if discover:
        reference = Trainer(comparisons, policy.seed).fit(settings.method, settings.k).modes
    crossed = cross_fit(comparisons, folds, judgement_codes(rows), policy, methods, reference)
    if discover:
        groups = np.array([*map(mode_name, range(settings.k)), UNROUTED])[crossed.labels]
    margins = crossed.routed[settings.method].margins if methods else crossed.pooled
    table = score_table(rows["rater_id"], groups, margins, system, folds + 1)
    return PreferenceStudy(table, system, policy)


def scored_raters(random, *groups, each=16):
    """A study of a fixed model. Each group is an array of its raters' true accuracies."""
    chances = np.repeat(np.concatenate(groups), each)
    names = np.repeat([f"g{n}" for n in range(1, len(groups) + 1)], [len(g) * each for g in groups])
    margins = np.where(random.random(len(chances)) < chances, 1.0, -1.0)
    table = score_table((np.arange(len(chances)) // each).astype(str), names, margins)
    return PreferenceStudy(table, "reward_model")


def gap_verdict(study, limit=0.1):
    return judge(study.worst_group_gap(), "at_most", limit).verdict


def accuracy_verdict(study, limit=0.5):
    return judge(study.worst_group_accuracy(), "at_least", limit).verdict


def error_rates(studies):
    """How often each verdict would be wrong, with the limit set at the truth.

    The truth is from the groups' accuracies averaged over all the studies.
    """
    truth = np.mean([[e.value for e in study.accuracy_by_group()] for study in studies], axis=0)
    gap, worst = np.ptp(truth), truth.min()
    gaps = [study.worst_group_gap() for study in studies]
    worsts = [study.worst_group_accuracy() for study in studies]
    return {
        "gap": gap,
        "gap's false passes": np.mean([estimate.high < gap for estimate in gaps]),
        "gap's false fails": np.mean([estimate.low > gap for estimate in gaps]),
        "accuracy's false passes": np.mean([estimate.low > worst for estimate in worsts]),
        "accuracy's false fails": np.mean([estimate.high < worst for estimate in worsts]),
    }


def likes_brevity(chat):
    """A reward model that suits one style of rater."""
    return -len(chat[-1]["content"])
