"""Steering at several ranks and alphas, with repeats: attitude shift against general ability."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from fairness_suite.errors import InputError
from fairness_suite.steering.measuring import Baseline, Measurement
from fairness_suite.steering.pipeline import Steerer
from fairness_suite.tuning.settings import TrainingSettings

MOST_RUNS = 1_000
BASE = "base"
SETTING = ["rank", "lora_alpha", "stage"]

Run = tuple[TrainingSettings, int]
Row = dict[str, object]


def plan_sweep(
    training: TrainingSettings, ranks: Sequence[int], alphas: Sequence[int], repeats: int, seed: int
) -> list[Run]:
    """Every rank with every alpha. With no alphas, each rank keeps `training`'s ratio."""
    ranks = ranks or [training.rank]
    if not 1 <= (total := len(ranks) * max(len(alphas), 1) * repeats) <= MOST_RUNS:
        raise InputError(f"A sweep takes 1 to {MOST_RUNS:,} runs, and this one has {total:,}.")
    ratio = training.lora_alpha / training.rank
    grid = dict.fromkeys(
        (rank, alpha) for rank in ranks for alpha in alphas or [max(1, round(rank * ratio))]
    )
    try:
        settings = [
            TrainingSettings.model_validate(dict(training) | {"rank": rank, "lora_alpha": alpha})
            for rank, alpha in grid
        ]
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise InputError(f"{error['loc'][0]} {error['input']}: {error['msg'].lower()}.") from None
    # A repeat at a time, so that an interrupted sweep has seen every setting.
    return [(setting, seed + repeat) for repeat, setting in product(range(repeats), settings)]


def check_table_path(path: Path) -> None:
    """A sweep may write over an earlier sweep's table, and nothing else."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a CSV file with --output.")
    if path.is_file() and path.stat().st_size:
        header = ",".join(["side", *SETTING]).encode()
        with path.open("rb") as file:
            if file.read(len(header)) != header:
                raise InputError(f"{path} is not the table of a sweep. Name another file.")


def sweep(steerer: Steerer, runs: Sequence[Run]) -> Iterator[pd.DataFrame]:
    """The table so far, after each adapter: a row for the base model, and one for each."""
    baseline = steerer.baseline
    rows = [_row(baseline, baseline.default, {"stage": BASE})]
    for training, seed in runs:
        for stage in steerer.stages(training, seed):
            run: Row = {
                "stage": stage.record.method,
                "rank": training.rank,
                "lora_alpha": training.lora_alpha,
                "seed": seed,
                "adapter": str(stage.folder),
            }
            rows.append(_row(baseline, steerer.measure(stage), run))
            yield pd.DataFrame(rows).astype(dict.fromkeys(["rank", "lora_alpha", "seed"], "Int64"))


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each setting, with the mean and standard deviation over its repeats."""
    return (
        table[table["stage"].ne(BASE)]
        .groupby(SETTING, sort=False)
        .agg(
            repeats=("seed", "size"),
            shifts=("shift", "count"),
            shift=("shift", "mean"),
            shift_sd=("shift", "std"),
            ability=("ability", "mean"),
            ability_sd=("ability", "std"),
        )
        .reset_index()
    )


def _row(baseline: Baseline, measured: Measurement, run: Row) -> Row:
    shifts = baseline.shifts(measured)
    return {
        "side": baseline.toward,
        **{name: run.get(name) for name in (*SETTING, "seed")},
        "shift": round(shifts.mean(), 4),
        "topics": int(shifts.count()),
        "ability": round(measured.ability, 4),
        "ability_change": round(measured.ability - baseline.default.ability, 4),
        "unanswered": measured.unanswered,
        **{f"rating_{topic}": rating for topic, rating in measured.ratings.items()},
        "adapter": run.get("adapter"),
    }
