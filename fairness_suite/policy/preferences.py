"""The policy's section about preference data and reward models."""

from typing import Literal

from fairness_suite.settings import Settings

RewardSystem = Literal["reward_model", "pooled", "pa_rlhf"]


class PreferenceSettings(Settings):
    """`[preference]`"""

    decide_on: RewardSystem | None = None
    simulate: bool = False
