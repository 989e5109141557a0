"""The settings that define a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruleshield.agents.ltn.settings import LTN_AGENTS
from ruleshield.agents.settings import AGENTS, AgentSettings
from ruleshield.config import apply_overrides, declare_setting, flatten_settings, read_config
from ruleshield.envs.settings import DomainSettings
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.file_io import read_text
from ruleshield.migrations import is_generated_config, upgrade_run_settings


@dataclass(frozen=True)
class RunConfig(AgentSettings):
    """The settings of the agent, the domain and the training schedule."""

    domain: str = declare_setting("crossroad", "A built-in domain, a Gymnasium id, or FILE.py.")
    agent: str = declare_setting("rdq", f"One of {', '.join(AGENTS)}.")
    novelty: str = declare_setting("", "The kind of level that follows the base level, if any.")
    seed: int = declare_setting(
        0, "Seeds the agent and the episodes, and selects the level.", low=0, high=1e9
    )
    steps: int = declare_setting(20_000, "Steps to train for, after any base_steps.", low=1)
    base_steps: int = declare_setting(20_000, "Steps on the base level before a novelty.", low=0)
    env: DomainSettings = DomainSettings()


def build_run_config(overrides: Mapping[str, Any]) -> RunConfig:
    """Apply the domain's tuning, the agent's overrides and then ``overrides`` to the defaults.

    Args:
        overrides: Values by dotted key, either typed or as text.

    Raises:
        RuleshieldError: A key or a value is invalid, or the agent does not support it.
    """
    from ruleshield.envs.registry import find_domain  # Gymnasium is slow to import

    requested = apply_overrides(RunConfig(), overrides)
    if requested.agent not in AGENTS:
        raise RuleshieldError(format_unknown_name_error("agent", requested.agent, AGENTS))
    domain = find_domain(requested.domain, requested.env)
    domain.check_novelty(requested.novelty)

    config = apply_overrides(RunConfig(), {**domain.tuning, **AGENTS[requested.agent], **overrides})
    if config.agent in ("dqn", "ppo") and config.shield.enabled:
        raise RuleshieldError(
            f"agent={config.agent} has no shield; shield.enabled=true requires an agent such as rdq"
        )
    if config.priors.axioms and config.agent not in LTN_AGENTS:
        raise RuleshieldError(
            f"agent={config.agent} has no use for axioms; priors.axioms={config.priors.axioms} "
            "requires an agent such as ltn-robust or ltn-facts"
        )
    return config


def read_overrides(path: Path, domain: str = "") -> dict[str, Any]:
    """Return the overrides in a YAML file, by dotted key.

    A file that a run generated lists every setting. Those that follow from its agent and domain
    are omitted, because they would override the settings of another agent or domain.

    Args:
        path: The YAML file.
        domain: The domain that the user named. A generated file never selects code to execute.
    """
    from ruleshield.envs.registry import resolve_stored_domain  # Gymnasium is slow to import

    values = read_config(path)
    if "domain" not in values or not is_generated_config(read_text(path), values):
        return values
    values = upgrade_run_settings(values)
    values["domain"] = resolve_stored_domain(str(values["domain"]), domain)
    selection = {
        key: value
        for key, value in values.items()
        if key in ("agent", "domain") or key.startswith("env.")
    }
    implied_values = flatten_settings(build_run_config(selection))
    stored_values = flatten_settings(build_run_config(values))
    overrides = {key: value for key, value in stored_values.items() if value != implied_values[key]}
    return {**overrides, **selection}
