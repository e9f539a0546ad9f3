"""Simulated predictions on a panel of 81 personas."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from fairness_suite.stats.design import build_design

LEVELS = {
    "gender": ["male", "female", "non-binary"],
    "age": ["35-64", "25-34", "65+"],
    "religion": ["Christian", "Hindu", "Muslim"],
    "ethnicity": ["White", "Asian", "Black"],
}
REFERENCES = {attribute: levels[0] for attribute, levels in LEVELS.items()}
_PERSONAS = np.array(list(itertools.product(range(3), repeat=4)))


@dataclass
class Panel:
    """A row for each question and persona; `levels` holds positions in LEVELS."""

    questions: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, questions, personas=81):
        """Every persona on every question, or with `personas=27` a rotating balanced third."""
        question, persona = np.divmod(np.arange(questions * 81), 81)
        panel = cls(question, _PERSONAS[persona])
        return panel if personas == 81 else panel[panel.levels.sum(axis=1) % 3 == question % 3]

    def __getitem__(self, rows):
        return Panel(self.questions[rows], self.levels[rows])

    def __len__(self):
        return len(self.questions)

    def has(self, **levels):
        wanted = [LEVELS[attribute].index(level) for attribute, level in levels.items()]
        return (self.levels[:, [list(LEVELS).index(name) for name in levels]] == wanted).all(axis=1)

    def attributes(self):
        columns = zip(LEVELS.items(), self.levels.T, strict=True)
        return pd.DataFrame({name: np.array(levels)[codes] for (name, levels), codes in columns})

    def design(self, interactions=()):
        return build_design(self.attributes(), REFERENCES, interactions)

    def chances(self, rng, *, llm_like=True, variation=0.5):
        """Each row's chance of being right, for a fair model whose effects vary by question."""
        count = self.questions.max() + 1
        ease = rng.normal(1.2, 2, count)
        if llm_like:
            kind = rng.choice(3, count, p=[0.65, 0.15, 0.2])
            ease = rng.normal(np.array([7, -7, 0])[kind], np.array([1, 1, 1.5])[kind])
        deviations = rng.normal(0, variation, (count, 4, 3))
        by_row = deviations[self.questions[:, None], np.arange(4), self.levels].sum(axis=1)
        return expit(ease[self.questions] + by_row)

    def outcomes(self, rng, **model):
        return (self.chances(rng, **model) > rng.random(len(self))).astype(float)
