"""Settings of the RDQ agent."""

from dataclasses import dataclass

from ruleshield.agents.dqn.settings import LearnerSettings
from ruleshield.config import declare_setting
from ruleshield.rule_learning.online_learner import InductionSettings
from ruleshield.rule_learning.settings import AdaptiveShieldSettings


@dataclass(frozen=True)
class ExplorationSettings:
    """The ε schedule, and the choice of exploratory actions."""

    start: float = declare_setting(1.0, "Initial ε.", low=0, high=1)
    end: float = declare_setting(0.02, "Final ε, after the decay.", low=0, high=1)
    steps: int = declare_setting(10_000, "Steps over which ε decays linearly.", low=1)
    lost: float = declare_setting(
        0.7, "Minimum ε after a novelty, until the goal is reached again.", low=0, high=1
    )
    directed: bool = declare_setting(
        True, "Explore towards untried state-action pairs; otherwise uniformly."
    )
    hold: int = declare_setting(1, "Maximum steps for which an exploratory action repeats.", low=1)
    idle: int = declare_setting(
        0,
        "Steps without a new maximum of the episode's return, after which ε is at least `lost`; "
        "0 disables this.",
        low=0,
    )


@dataclass(frozen=True)
class NoveltySettings:
    """Novelty detection, and the training that follows a detection."""

    drop: float = declare_setting(
        0.5, "Detect a novelty when 5 consecutive returns are this fraction below the best.", low=0
    )
    surprise: bool = declare_setting(
        True, "Also detect a novelty when a reliable transition or layout prediction fails."
    )
    rehearsal: int = declare_setting(
        200, "Extra gradient steps per episode while the replay buffer refills.", low=0, high=1e4
    )
    hurry: bool = declare_setting(
        False, "Sync the target network after every gradient step while the replay buffer refills."
    )


@dataclass(frozen=True)
class RDQSettings:
    """All settings of the RDQ agent, by section."""

    learner: LearnerSettings = LearnerSettings()
    exploration: ExplorationSettings = ExplorationSettings()
    detection: NoveltySettings = NoveltySettings()
    shield: AdaptiveShieldSettings = AdaptiveShieldSettings()
    induction: InductionSettings = InductionSettings()
