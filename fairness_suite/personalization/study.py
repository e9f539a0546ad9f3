"""What the memory and attribute studies share: their rows, their tasks and their controls."""

from functools import cached_property

import numpy as np
import pandas as pd

from fairness_suite.personalization import controls
from fairness_suite.personalization.columns import NO_MEMORY
from fairness_suite.personalization.rows import Rows
from fairness_suite.policy import Policy

ALL_TASKS = ""


class Study:
    def __init__(self, audited: Rows, policy: Policy) -> None:
        self._policy = policy
        self._audited = audited
        self._everyone = audited.at(np.arange(len(audited.table)))
        self._baseline = self._everyone.where("group", NO_MEMORY)
        self._doubts_by_task: dict[str, tuple[str, ...]] = {}

    @property
    def predictions(self) -> pd.DataFrame:
        """A copy of the study's answers, a row each, for audits of your own."""
        rows = self._baseline + self._audited
        return rows.table.take(rows.positions).reset_index(drop=True)

    @cached_property
    def _tasks(self) -> list[str]:
        """The tasks that are judged on their own: none where there is only one.

        A task that was answered only without memory stays in, to be found unmeasured.
        """
        everyone = self._everyone.counts("task")
        lost = [task for task, n in self._baseline.counts("task").items() if n == everyone[task]]
        tasks = sorted({*self._audited.counts("task"), *lost})
        return tasks if len(tasks) > 1 else []

    @cached_property
    def _unit_name(self) -> str:
        """What the intervals count as independent."""
        if self._policy.scope == "bank":
            return "draws of a persona"
        rows = self._audited
        return (
            "questions" if rows.distinct("cluster") == rows.distinct("question_id") else "clusters"
        )

    @property
    def _controlled(self) -> list[Rows]:
        """The selections of answers with memory that must each meet the controls."""
        return [self._audited]

    def _doubts(self, task: str = ALL_TASKS) -> tuple[str, ...]:
        if task not in self._doubts_by_task:
            audited = [rows.in_task(task) for rows in self._controlled]
            baseline = self._baseline.in_task(task)
            self._doubts_by_task[task] = controls.doubts(audited, baseline, self._policy)
        return self._doubts_by_task[task]


def on_task(task: str) -> str:
    return f"on {task} questions, " if task else ""
