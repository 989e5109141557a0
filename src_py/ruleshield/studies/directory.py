"""A study's directory: record its settings, and refuse to mix results of different ones."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ruleshield.config import flatten_settings, format_setting_value, read_config, write_config
from ruleshield.envs.settings import is_domain_file
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import make_directory, read_text, write_text
from ruleshield.migrations import upgrade_run_settings
from ruleshield.studies.inputs import check_and_record_inputs
from ruleshield.studies.jobs import JobStore
from ruleshield.studies.plan import StudyPlan
from ruleshield.training.run_config import RunConfig
from ruleshield.training.run_directory import RUN_FILES

SETTINGS_DIRECTORY = "settings"

#: The settings that define the task, and so must be equal for agents that are compared.
_TASK_KEY_PREFIXES = ("seed", "steps", "base_steps", "novelty", "env.")

#: The values of a ``RunConfig``, by dotted key.
FlatConfig = dict[str, Any]


def prepare_study_directory(output_directory: Path, plan: StudyPlan) -> None:
    """Record the settings and inputs of ``plan`` in ``output_directory``.

    Raises:
        RuleshieldError: The directory contains a run, or results with other settings or inputs.
    """
    has_results = bool(JobStore(output_directory).list_result_paths())
    _check_and_record_sources(output_directory, plan.domain_sources, has_results)

    settings_directory = output_directory / SETTINGS_DIRECTORY
    has_run_files = any((output_directory / name).exists() for name in RUN_FILES)
    if has_run_files and not settings_directory.is_dir():
        raise RuleshieldError(
            f"{output_directory} contains a run, not a study; use another directory"
        )
    make_directory(settings_directory)

    requested = _flatten_configs(settings_directory, plan.configs)
    related = _flatten_configs(settings_directory, plan.related_configs)
    for path in sorted(settings_directory.glob("*.yaml")):
        if has_results:
            _check_stored_config(path, requested, related)
        else:
            path.unlink()
    check_and_record_inputs(output_directory, plan.inputs, plan.configs.values(), has_results)
    for path, values in requested.items():
        write_config(path, values)


def _check_and_record_sources(
    output_directory: Path, sources: Mapping[str, str], has_results: bool
) -> None:
    for domain, source in sources.items():
        copy_path = output_directory / f"{quote(domain, safe='')}.py.txt"
        if has_results and copy_path.exists() and read_text(copy_path) != source:
            raise RuleshieldError(
                f"{domain}.py has changed since this study started; restore it from {copy_path}, "
                "or use another directory"
            )
        if source:
            write_text(copy_path, source)


def _flatten_configs(
    settings_directory: Path, configs: Mapping[str, RunConfig]
) -> dict[Path, FlatConfig]:
    """Return the values to store for each condition, by the path of its file."""
    values_by_path = {}
    for name, config in configs.items():
        values = flatten_settings(config)
        if is_domain_file(config.domain):  # its path depends on the working directory
            values["domain"] = Path(config.domain).name
        values_by_path[settings_directory / f"{quote(name, safe='')}.yaml"] = values
    return values_by_path


def _check_stored_config(
    path: Path, requested: dict[Path, FlatConfig], related: dict[Path, FlatConfig]
) -> None:
    """A requested or related condition must match in every setting, and any other in its task."""
    stored = upgrade_run_settings(read_config(path))
    if expected := requested.get(path, related.get(path)):
        key = _find_mismatch(stored, [expected], expected.keys())
    elif peers := [values for values in requested.values() if values["domain"] == stored["domain"]]:
        task_keys = [key for key in peers[0] if key.startswith(_TASK_KEY_PREFIXES)]
        key = _find_mismatch(stored, peers, task_keys)
    else:
        key = "domain"
    if key:
        alternative = (
            f", or pass --config {path} with that agent alone" if path in requested else ""
        )
        raise RuleshieldError(
            f"{path.parents[1]} contains a study with {key}={stored[key]}; use another "
            f"directory{alternative}"
        )


def _find_mismatch(
    stored: FlatConfig, candidates: list[FlatConfig], keys: Collection[str]
) -> str | None:
    """Return the first of ``keys`` whose stored value is in none of ``candidates``."""
    for key in keys:
        candidate_values = (format_setting_value(candidate[key]) for candidate in candidates)
        if key in stored and format_setting_value(stored[key]) not in candidate_values:
            return key
    return None
