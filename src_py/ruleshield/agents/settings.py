"""The settings of all agents together, and the overrides that each agent's name stands for.

The agent subpackages do not import this module: each receives only its own section.
"""

from dataclasses import dataclass
from typing import Any

from ruleshield.agents.adc.settings import AdcSettings
from ruleshield.agents.ltn.settings import LTN_AGENTS, PriorSettings
from ruleshield.agents.rdq.settings import NoveltySettings, RDQSettings
from ruleshield.config import declare_setting


@dataclass(frozen=True)
class PpoSettings:
    """Hyperparameters of the PPO baseline."""

    rollout: int = declare_setting(2048, "Environment steps per rollout.", low=2, high=1e6)
    batch: int = declare_setting(
        64, "Minibatch size. The last minibatch of a rollout may be smaller.", low=2
    )
    epochs: int = declare_setting(10, "Optimisation epochs per rollout.", low=1, high=1000)
    learning_rate: float = declare_setting(3e-4, "Adam's learning rate.", low=0, high=1)
    gamma: float = declare_setting(0.99, "Discount factor.", low=0, high=1)
    entropy: float = declare_setting(0.0, "Coefficient of the entropy bonus.", low=0)


@dataclass(frozen=True)
class AgentSettings(RDQSettings):
    """The sections of RDQ, followed by those of the other agents."""

    adc: AdcSettings = AdcSettings()
    priors: PriorSettings = PriorSettings()
    ppo: PpoSettings = PpoSettings()


#: The overrides of each agent, by dotted key. They take precedence over a domain's tuning.
AGENTS: dict[str, dict[str, Any]] = {
    "rdq": {},
    "rdq-paper": {
        "learner.double": False,
        "learner.masked_targets": False,
        "exploration.directed": False,
        "detection.drop": NoveltySettings.drop,
        "detection.surprise": False,
        "detection.rehearsal": 0,
        "detection.hurry": False,
        "shield.keep": False,
        "shield.test": False,
        "shield.best_allowed": False,
        "shield.motion": False,
        "shield.field": 1.5,
        "shield.lead": 0,
        "induction.late": False,
        "induction.negatives": False,
        "induction.repeats": 10,
        "induction.generalise": False,
    },
    "dqn": {"shield.enabled": False},
    "ppo": {"shield.enabled": False},
    "adc": {},
    "adc-paper": {
        "shield.enabled": False,
        "adc.epsilon": 0.2,
        "adc.plan": False,
        "adc.discovery.filter": False,
    },
    **LTN_AGENTS,
}

#: The agents that discover concepts. All others train a neural network.
ADC_AGENTS = ("adc", "adc-paper")
