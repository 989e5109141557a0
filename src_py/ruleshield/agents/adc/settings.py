"""ADC's settings. The defaults are the paper's (section 4), unless the help says "Extension"."""

from dataclasses import dataclass
from typing import Literal

from ruleshield.config import declare_setting


@dataclass(frozen=True)
class DiscoverySettings:
    """Settings of subgraph mining and clustering."""

    similarity: Literal["both", "literals", "structure"] = declare_setting(
        "both", "Similarity test for joining a group: literals (eqs. 1 to 4), structure (eq. 5)."
    )
    th1: float = declare_setting(
        0.6, "Minimum fraction of a subgraph's literals in the group (eq. 1).", low=0, high=1
    )
    th2: float = declare_setting(
        0.7, "Minimum fraction of the group's literals in a subgraph (eq. 2).", low=0, high=1
    )
    th3: float = declare_setting(
        2.0, "Maximum mean edit distance from a subgraph to the group (eq. 5).", low=0
    )
    patterns: int = declare_setting(
        24, "Extension: Subdue's beam width, and the number of subgraphs it returns.", low=1
    )
    groups: int = declare_setting(
        400, "Extension: maximum number of static groups, and of temporal groups.", low=1
    )
    filter: bool = declare_setting(
        True, "Extension: keep only the concepts that help to predict an action's result."
    )


@dataclass(frozen=True)
class WundtSettings:
    """Settings of the intrinsic reward, which is a Wundt curve over a state's novelty."""

    enabled: bool = declare_setting(True, "Add the intrinsic reward of eq. 6.")
    max_reward: float = declare_setting(1.0, "Amplitude of the reward sigmoid.")
    max_punish: float = declare_setting(-1.0, "Amplitude of the punishment sigmoid.")
    reward_from: float = declare_setting(
        0.3, "Novelty at the midpoint of the reward sigmoid.", low=0, high=10
    )
    punish_from: float = declare_setting(
        1.2, "Novelty at the midpoint of the punishment sigmoid.", low=0, high=10
    )
    c1: float = declare_setting(8.0, "Steepness of the reward sigmoid.", low=0, high=50)
    c2: float = declare_setting(12.0, "Steepness of the punishment sigmoid.", low=0, high=50)
    most_visited: float = declare_setting(
        1.7, "Novelty assigned to the most visited state.", low=0, high=10
    )
    visits: float = declare_setting(
        1.5, "Visits per action after which a state's intrinsic reward is 0.", low=0
    )


@dataclass(frozen=True)
class AdcSettings:
    """Settings of the ADC agent."""

    knowledge: str = declare_setting(
        "nearby", "Background knowledge: nearby, mobility, or a .pl file."
    )
    states: Literal["learned", "given"] = declare_setting(
        "learned", "learned: conjunctions of concepts. given: the background knowledge's relations."
    )
    gamma: float = declare_setting(0.9, "Discount factor.", low=0.01, high=0.999)
    trace: float = declare_setting(0.9, "λ, the decay of eligibility traces.", low=0, high=1)
    alpha: float = declare_setting(0.1, "Sarsa's learning rate.", low=0, high=1)
    epsilon: float = declare_setting(
        0.05, "Probability of a random action; the paper uses 0.2.", low=0, high=1
    )
    window: int = declare_setting(60, "Extension: time steps in the experience graph.", low=2)
    plan: bool = declare_setting(
        True, "Extension: plan with the operators; otherwise only Sarsa selects actions."
    )
    tolerance: float = declare_setting(
        0.3, "Extension: distance up to which two positions are equal.", low=0
    )
    discovery: DiscoverySettings = DiscoverySettings()
    wundt: WundtSettings = WundtSettings()
