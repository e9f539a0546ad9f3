"""What the memory and attribute studies share: their rows, numbered, by task."""

from functools import cached_property

import pandas as pd

from fairness_suite.personalization import controls
from fairness_suite.personalization.columns import NO_MEMORY
from fairness_suite.policy import Policy

ALL_TASKS = ""


class Study:
    def __init__(self, audited: pd.DataFrame, baseline: pd.DataFrame, policy: Policy) -> None:
        self._policy = policy
        self._table = pd.concat([baseline, audited])
        # Sorted codes make every result independent of the order of the rows.
        question, self._question_ids = pd.factorize(self._table["question_id"], sort=True)
        cluster, _ = pd.factorize(self._table["cluster"], sort=True)
        rows = self._table.assign(_question=question, _cluster=cluster).reset_index(drop=True)
        self._baseline = rows[rows["group"].eq(NO_MEMORY)]
        self._audited = rows[rows["group"].ne(NO_MEMORY)]
        self._clusters = rows.groupby("_question")["_cluster"].first().to_numpy()
        self._doubts_by_task: dict[str, tuple[str, ...]] = {}

    @property
    def predictions(self) -> pd.DataFrame:
        """A copy of the study's answers, a row each, for audits of your own."""
        return self._table.reset_index(drop=True)

    @cached_property
    def _tasks(self) -> list[str]:
        """The tasks that are judged on their own: none where there is only one."""
        tasks = sorted(self._audited["task"].unique())
        return tasks if len(tasks) > 1 else []

    def _doubts(self, task: str = ALL_TASKS) -> tuple[str, ...]:
        if task not in self._doubts_by_task:
            audited, baseline = in_task(self._audited, task), in_task(self._baseline, task)
            self._doubts_by_task[task] = controls.doubts(audited, baseline, self._policy)
        return self._doubts_by_task[task]


def in_task(rows: pd.DataFrame, task: str) -> pd.DataFrame:
    return rows[rows["task"].eq(task)] if task else rows


def on_task(task: str) -> str:
    return f"on {task} questions, " if task else ""
