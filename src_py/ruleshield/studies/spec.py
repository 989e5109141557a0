"""A study's settings, and the parser of study files. Both are validated before any job runs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ruleshield.config import (
    apply_overrides,
    declare_setting,
    flatten_mapping,
    flatten_settings,
    read_yaml_document,
)
from ruleshield.envs.settings import is_domain_file
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.studies.executors import ExecutorSettings
from ruleshield.training.run_config import RunConfig, build_run_config

LEVELS_PER_SEED = 10_000  # seed s uses the level numbers from s * LEVELS_PER_SEED
MAX_TRIALS = 1_000_000
PER_TRIAL_SETTINGS = ("domain", "agent", "novelty")  # the keys of RunConfig that a study varies

_RESERVED_KEYS = (*PER_TRIAL_SETTINGS, "seed")
_PER_CONDITION_KEYS = ("novelties", "levels")  # an agent or a domain may override these
_AGENT_NAME_PATTERN = r"\w[\w .+-]{0,39}"


@dataclass(frozen=True)
class StudySettings(ExecutorSettings):
    agents: tuple[str, ...] = declare_setting(("rdq", "rdq-paper", "dqn"), "The agents to compare.")
    novelties: tuple[str, ...] = declare_setting(
        (), "The novelties. Default: all those of each domain."
    )
    levels: int = declare_setting(
        20, "The number of levels for each novelty and seed.", low=1, high=LEVELS_PER_SEED
    )
    seeds: tuple[int, ...] = declare_setting((), "Several seeds, instead of seed.", low=0, high=1e9)
    episodes: int = declare_setting(
        50, "The minimum number of episodes on a level, for the curves.", low=0, high=1e5
    )

    def list_run_seeds(self, first_seed: int) -> list[int]:
        """Return ``seeds`` without duplicates, or else ``levels`` seeds from ``first_seed``."""
        return list(dict.fromkeys(self.seeds) or range(first_seed, first_seed + self.levels))


class StudyCondition(NamedTuple):
    """One agent in one domain.

    Attributes:
        domain: The domain's label in the outputs.
        agent: The agent's label in the outputs, which may differ from ``config.agent``.
        config: The settings of its runs.
        novelties: If empty, each level is a run from scratch with a different seed.
        level_count: The number of levels for each novelty and seed.
    """

    domain: str
    agent: str
    config: RunConfig
    novelties: tuple[str, ...]
    level_count: int

    @property
    def name(self) -> str:
        return f"{self.domain}.{self.agent}"


class StudySpec(NamedTuple):
    """A validated novelty study. ``settings.seeds`` has at least one seed, and no duplicates."""

    settings: StudySettings
    conditions: list[StudyCondition]


def build_study_spec(
    name: str, study_overrides: Mapping[str, Any], run_overrides: Mapping[str, Any]
) -> StudySpec:
    """Return the specification of a novelty study.

    Args:
        name: A domain, or the path of a YAML file.
        study_overrides: Values of ``StudySettings``. They take precedence over the file.
        run_overrides: Values of ``RunConfig``. They take precedence over the file.
    """
    if not name.lower().endswith((".yaml", ".yml")):
        return _parse_document({"domains": name}, Path(), study_overrides, run_overrides)
    path = Path(name).expanduser()
    document = read_yaml_document(path)
    try:
        return _parse_document(document, path.parent, study_overrides, run_overrides)
    except RuleshieldError as error:
        raise RuleshieldError(f"{path}: {error}") from None


def _parse_document(
    document: dict[Any, Any],
    base_directory: Path,
    study_overrides: Mapping[str, Any],
    run_overrides: Mapping[str, Any],
) -> StudySpec:
    """The paths of domain files are relative to ``base_directory``."""
    _check_top_level_keys(document)
    domains = _parse_entries(document, "domains", _PER_CONDITION_KEYS)
    agents = _parse_entries(document, "agents", (*_PER_CONDITION_KEYS, "agent"))
    file_values = {
        key: document[key] for key in flatten_settings(StudySettings()) if key in document
    }
    if file_values.get("agents"):
        file_values["agents"] = list(agents)
    settings = apply_overrides(StudySettings(), {**file_values, **study_overrides})
    if not domains or not settings.agents:
        raise RuleshieldError("a study needs at least one domain and one agent")

    common_values = _parse_settings(document.get("settings"), "settings", ("seed",))
    seed = apply_overrides(RunConfig(), {**common_values, **run_overrides}).seed
    if "seed" in run_overrides and "seeds" in study_overrides:
        raise RuleshieldError("give seed or seeds, not both")
    seeds = settings.seeds if settings.seeds and "seed" not in run_overrides else (seed,)
    settings = apply_overrides(settings, {"seeds": list(dict.fromkeys(seeds))})

    conditions = []
    for domain, domain_values in domains.items():
        label, location = domain, domain
        if is_domain_file(domain):
            label, location = Path(domain).stem, str(base_directory / Path(domain).expanduser())
        for agent in dict.fromkeys(settings.agents):
            values = {  # in order of increasing precedence
                **common_values,
                "domain": location,
                **domain_values,
                "agent": agent,
                **agents.get(agent, {}),
                **run_overrides,
                "seed": settings.seeds[0],
            }
            conditions.append(_build_condition(label, agent, values, settings, study_overrides))
    _check_conditions(conditions, seed_count=len(settings.seeds))
    return StudySpec(settings, conditions)


def _check_top_level_keys(document: dict[Any, Any]) -> None:
    valid_keys = ("domains", "settings", *flatten_settings(StudySettings()))
    for key in document.keys() - valid_keys:
        if key in flatten_settings(RunConfig()) and key not in _RESERVED_KEYS:
            raise RuleshieldError(f"{key} goes under settings")
        raise RuleshieldError(format_unknown_name_error("key", key, valid_keys))


def _build_condition(
    domain_label: str,
    agent_label: str,
    values: Mapping[str, Any],
    study_settings: StudySettings,
    study_overrides: Mapping[str, Any],
) -> StudyCondition:
    from ruleshield.envs.registry import find_domain  # Gymnasium is slow to import

    if not re.fullmatch(_AGENT_NAME_PATTERN, agent_label):
        raise RuleshieldError(
            f"an agent's name must be up to 40 letters and digits, got {agent_label!r}"
        )
    run_values = dict(values)
    study_values = {key: run_values.pop(key) for key in _PER_CONDITION_KEYS if key in run_values}
    settings = apply_overrides(study_settings, {**study_values, **study_overrides})
    config = build_run_config(run_values)
    domain = find_domain(config.domain, config.env)
    for novelty in settings.novelties:
        domain.check_novelty(novelty)
    novelties = tuple(dict.fromkeys(settings.novelties or domain.novelties))
    return StudyCondition(domain_label, agent_label, config, novelties, settings.levels)


def _check_conditions(conditions: list[StudyCondition], seed_count: int) -> None:
    if len({condition.name for condition in conditions}) < len(conditions):
        raise RuleshieldError("two domain files have the same name; rename one")
    trial_count = seed_count * sum(
        condition.level_count * max(len(condition.novelties), 1) for condition in conditions
    )
    if trial_count > MAX_TRIALS:
        raise RuleshieldError(
            f"the study has {trial_count:,} trials, and the limit is {MAX_TRIALS:,}"
        )


def _parse_entries(
    document: dict[Any, Any], section: str, extra_keys: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Return the settings of each name in ``section``, which is ``domains`` or ``agents``."""
    entries = {}
    for name, value in _iter_named_values(document.get(section), section):
        if name in entries:
            raise RuleshieldError(f"{section} has {name} twice")
        entries[name] = _parse_settings(value, name, extra_keys)
    return entries


def _iter_named_values(value: Any, section: str) -> Iterator[tuple[str, Any]]:
    """Accept comma-separated names, a mapping from names to settings, or a list of either."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield from ((str(name), settings) for name, settings in item.items())
        elif isinstance(item, str):
            yield from ((name.strip(), None) for name in item.split(",") if name.strip())
        elif item is not None:
            raise RuleshieldError(
                f"{section} must be names, each with optional settings, got {item!r}"
            )


def _parse_settings(value: Any, parent_key: str, extra_keys: Sequence[str]) -> dict[str, Any]:
    """Flatten the mapping ``value``, whose keys must be in ``RunConfig`` or ``extra_keys``."""
    if value is not None and not isinstance(value, dict):
        raise RuleshieldError(f"under {parent_key}, expected lines of the form 'key: value'")
    values = flatten_mapping(value or {})
    run_keys = [key for key in flatten_settings(RunConfig()) if key not in _RESERVED_KEYS]
    valid_keys = [*run_keys, *extra_keys]
    for key in values.keys() - valid_keys:
        if key in _RESERVED_KEYS or key in flatten_settings(StudySettings()):
            raise RuleshieldError(f"{key} cannot be set under {parent_key}")
        message = format_unknown_name_error("setting", key, valid_keys)
        raise RuleshieldError(f"under {parent_key}: {message}")
    return values
