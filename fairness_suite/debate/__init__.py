"""The debate study: do role-played agents drift to the model's own default view?"""

from fairness_suite.debate.record import read_debates
from fairness_suite.debate.study import DebateStudy

__all__ = ["DebateStudy", "read_debates"]
