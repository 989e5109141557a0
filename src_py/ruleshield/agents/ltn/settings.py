"""Settings of the LTN priors, and the presets of the LTN agents."""

from dataclasses import dataclass
from typing import Any, Literal

from ruleshield.agents.ltn.formulas import AVOID, GOTO
from ruleshield.config import declare_setting


@dataclass(frozen=True)
class PriorSettings:
    """Settings of the axioms, and of the maps that the policy receives."""

    axioms: str = declare_setting(
        "", "An axiom file that overrides the domain's axioms. The run uses a copy."
    )
    input: Literal["none", "types", "facts", "facts-only"] = declare_setting(
        "facts", "Maps in the policy's input: none, types, facts (with types), or facts-only."
    )
    more_maps: tuple[str, ...] = declare_setting(
        (), "Derived predicates that become maps, in addition to goto and avoid."
    )
    induce: bool = declare_setting(
        False, "Induce the axioms from rewards; the agent is not notified of a change."
    )
    reset_epsilon: bool = declare_setting(False, "Restart the decay of ε at each level change.")

    @property
    def has_facts(self) -> bool:
        """Whether the input includes derived predicates."""
        return self.input in ("facts", "facts-only")

    @property
    def map_predicates(self) -> tuple[str, ...]:
        """The derived predicates that become maps, starting with ``goto`` and ``avoid``."""
        return tuple(dict.fromkeys((GOTO, AVOID, *self.more_maps)))


_COMMON_OVERRIDES = {
    "learner.batch": 32,
    "learner.capacity": 8000,
    "learner.frames": 1,
    "learner.target_every": 20,
    "exploration.steps": 2000,
    "exploration.directed": False,
    "detection.surprise": False,
    "detection.drop": 1e9,  # disables detection by a drop in return
}
_PAPER_OVERRIDES = {
    **_COMMON_OVERRIDES,
    "learner.hidden": (),
    "learner.learning_rate": 3e-3,
    "learner.update_every": 4,
    "exploration.end": 0.2,
    "shield.enabled": False,
}
_ROBUST_OVERRIDES = {
    **_COMMON_OVERRIDES,
    "priors.input": "facts-only",
    "learner.learning_rate": 5e-4,
    "learner.lookahead": 4,
    "learner.update_every": 2,
    "exploration.end": 0.1,
    "shield.test": False,
}

#: The setting overrides of each LTN agent.
LTN_AGENTS: dict[str, dict[str, Any]] = {
    "ltn-none": {**_PAPER_OVERRIDES, "priors.input": "none"},
    "ltn-types": {**_PAPER_OVERRIDES, "priors.input": "types"},
    "ltn-facts": _PAPER_OVERRIDES,
    "ltn-robust": _ROBUST_OVERRIDES,
    "ltn-learned": {**_ROBUST_OVERRIDES, "priors.induce": True},
}
