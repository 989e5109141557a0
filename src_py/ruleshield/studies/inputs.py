"""The inputs of a study other than settings: its protocol, episode count and input files."""

import ast
import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ruleshield.agents.adc.knowledge_file import BUILTIN_KNOWLEDGE, PROLOG_ENVIRONMENT_VARIABLE
from ruleshield.agents.settings import ADC_AGENTS
from ruleshield.envs.settings import is_domain_file
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text, write_text
from ruleshield.studies.jobs import JobStore, read_result
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import FAILURE_WINDOW

logger = logging.getLogger(__name__)

INPUTS_FILE = "inputs.json"
NOVELTY_DESIGN = "novelties"

_RECORD_FORMAT = 1
_PYTHON_SUFFIXES = (".py", ".pyc")

_active_recordings: list[set[Path]] = []


class StudyInputs(NamedTuple):
    """What a study's results depend on, besides each agent's ``RunConfig``.

    Attributes:
        design: ``NOVELTY_DESIGN``, or the name of a built-in study.
        episodes: The value of ``--episodes``, or None if no job uses it.
        read_paths: The files that were read while the domains were loaded.
    """

    design: str
    episodes: int | None = None
    read_paths: Set[Path] = frozenset()


@contextmanager
def record_read_files() -> Iterator[set[Path]]:
    """Collect the paths that Python opens read-only, such as a domain's map or rule file."""
    _install_audit_hook()
    _active_recordings.append(paths := set[Path]())
    try:
        yield paths
    finally:
        _active_recordings.pop()


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_record_open_event)


def _record_open_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _active_recordings:
        path, _, flags = arguments
        if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
            _active_recordings[-1].add(Path(os.fsdecode(path)).resolve())


def check_and_record_inputs(
    output_directory: Path,
    inputs: StudyInputs,
    configs: Iterable[RunConfig],
    has_results: bool,
) -> None:
    """Write ``INPUTS_FILE``, or raise RuleshieldError if the stored results had other inputs.

    Args:
        output_directory: The study's directory.
        inputs: The inputs of the current command.
        configs: The settings of its conditions, which name further input files.
        has_results: The directory has a job result. If not, any earlier record is replaced.
    """
    values: dict[str, Any] = {"design": inputs.design}
    if inputs.episodes is not None:
        values["episodes"] = inputs.episodes
    paths: dict[str, Path] = {}
    for config in configs:
        paths.update(_list_input_files(config, inputs.read_paths))
        if config.agent in ADC_AGENTS:
            values[PROLOG_ENVIRONMENT_VARIABLE] = int(
                os.environ.get(PROLOG_ENVIRONMENT_VARIABLE) == "1"
            )
    files = {
        label: {"path": str(path.resolve()), "sha256": _compute_checksum(path)}
        for label, path in paths.items()
    }
    record_path = output_directory / INPUTS_FILE
    if has_results and record_path.exists():
        stored_values, stored_files = _read_record(record_path)
        _check_values(output_directory, stored_values, values)
        _check_files(output_directory, stored_files, files)
        values, files = {**stored_values, **values}, {**stored_files, **files}
    elif has_results:
        _check_unrecorded_inputs(output_directory, inputs, list(paths))
    record = {"format": _RECORD_FORMAT, "values": values, "files": files}
    write_text(record_path, json.dumps(record, indent=2) + "\n")


def _read_record(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        record = json.loads(read_text(path))
        return dict(record["values"]), dict(record["files"])
    except (KeyError, TypeError, ValueError):
        raise RuleshieldError(f"{path} is damaged; restore it, or use another directory") from None


def _check_values(directory: Path, stored: dict[str, Any], current: dict[str, Any]) -> None:
    for key, value in current.items():
        if stored.get(key, value) != value:
            raise RuleshieldError(
                f"{directory} contains a study with {key}={stored[key]}, not {value}; use another "
                "directory"
            )


def _check_files(directory: Path, stored: dict[str, Any], current: dict[str, Any]) -> None:
    """The tables cover every stored result, so files that this command does not use count too."""
    for label, entry in stored.items():
        path = Path(current.get(label, entry)["path"])
        if label not in current and not path.is_file():
            continue
        if _compute_checksum(path) != entry["sha256"]:
            raise RuleshieldError(
                f"{path} has changed since the results in {directory} were computed; restore it, "
                "or use another directory"
            )


def _check_unrecorded_inputs(directory: Path, inputs: StudyInputs, file_labels: list[str]) -> None:
    """Check what can be inferred from the results, in a study stored without ``INPUTS_FILE``."""
    unverified = file_labels
    if inputs.episodes is not None and inputs.design != NOVELTY_DESIGN:
        unverified = ["episodes", *file_labels]
    elif inputs.episodes is not None:
        for path in JobStore(directory).list_result_paths():
            _check_episode_count(path, inputs.episodes)
    if unverified:
        logger.warning(
            f"warning: {directory} has no {INPUTS_FILE}, so its results are assumed to match the "
            f"current {', '.join(unverified)}"
        )


def _check_episode_count(result_path: Path, min_episodes: int) -> None:
    result = read_result(result_path)
    if not isinstance(result, dict) or not result.get("row", {}).get("novelty"):
        return
    episode_count = sum(episode[0] >= 0 for episode in result["episodes"])
    expected_count = max(FAILURE_WINDOW, result["row"]["episodes_to_recover"], min_episodes)
    if episode_count != expected_count:
        raise RuleshieldError(
            f"{result_path} has {episode_count} episodes, and episodes={min_episodes} gives "
            f"{expected_count}; pass the study's original --episodes, or use another directory"
        )


def _list_input_files(config: RunConfig, read_paths: Set[Path]) -> Iterator[tuple[str, Path]]:
    """Yield each file that ``config`` depends on, with a label that survives moving the study."""
    if config.priors.axioms:
        yield f"priors.axioms {config.priors.axioms}", Path(config.priors.axioms).expanduser()
    if config.agent in ADC_AGENTS and config.adc.knowledge not in BUILTIN_KNOWLEDGE:
        yield f"adc.knowledge {config.adc.knowledge}", Path(config.adc.knowledge)
    if is_domain_file(config.domain):
        domain_path = Path(config.domain).expanduser().resolve()
        data_paths = filter(_is_data_file, read_paths)
        for path in sorted({*_find_imported_files(domain_path), *data_paths}):
            yield f"{domain_path.name}: {os.path.relpath(path, domain_path.parent)}", path


def _is_data_file(path: Path) -> bool:
    """Exclude code, caches, and the files of the system and of installed packages."""
    excluded_roots = (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", "/etc", "/usr")
    return (
        path.is_file()
        and path.suffix not in _PYTHON_SUFFIXES
        and not {"__pycache__", "site-packages", ".cache"}.intersection(path.parts)
        and not any(part.endswith((".dist-info", ".egg-info")) for part in path.parts)
        and not path.is_relative_to(Path(__file__).resolve().parents[1])
        and not any(path.is_relative_to(Path(root).resolve()) for root in excluded_roots)
    )


def _find_imported_files(domain_path: Path) -> set[Path]:
    """Return the modules beside a domain file that it imports, directly or indirectly."""
    directory, found, pending = domain_path.parent, {domain_path}, [domain_path]
    while pending:
        for name in _list_imported_names(pending.pop()) - {"ruleshield"}:
            paths = {*directory.glob(f"{name}.py"), *directory.glob(f"{name}/**/*.py")}
            pending += paths - found
            found |= paths
    return found - {domain_path}


def _list_imported_names(path: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return {name.partition(".")[0] for name in names}


def _compute_checksum(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise RuleshieldError(f"cannot read {path}: {error.strerror}") from None
