"""The policy's section about steering a model's default view."""

from pathlib import Path

from fairness_suite.settings import Settings


class SteerSettings(Settings):
    """`[steer]`"""

    seed_questions: Path | None = None
