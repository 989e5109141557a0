"""A run's directory: its files, its lock, and the conditions for starting or resuming in it."""

import csv
import fcntl
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruleshield.config import apply_overrides, declare_setting, iter_settings, read_config
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import make_directory, remove_temporary_files, write_text
from ruleshield.migrations import upgrade_run_settings
from ruleshield.state_dict import check_state_keys
from ruleshield.training import checkpoint, generated_files
from ruleshield.training.run_config import RunConfig, build_run_config

SUMMARY_FORMAT = 1

CHECKPOINT_FILE = "checkpoint.npz"
CONFIG_FILE = "config.yaml"
RULES_FILE = "rules.pl"
EPISODES_FILE = "episodes.csv"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
#: The files of every run.
RUN_FILES = (CHECKPOINT_FILE, CONFIG_FILE, RULES_FILE, EPISODES_FILE, SUMMARY_FILE, REPORT_FILE)

CONCEPTS_FILE = "concepts.pl"
BACKGROUND_FILE = "background.pl"
AXIOMS_FILE = "axioms.txt"
#: The files that only some agents write.
AGENT_FILES = (CONCEPTS_FILE, BACKGROUND_FILE, AXIOMS_FILE)

#: The prefixes of the settings that may change on resume, except those that fix array shapes.
_MUTABLE_PREFIXES = ("steps", "exploration.", "detection.", "learner.", "adc.epsilon", "adc.alpha")
_ARRAY_SHAPE_KEYS = ("learner.hidden", "learner.capacity", "learner.frames")

#: A spreadsheet evaluates text that starts with one of these, in ASCII or full-width form.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


@dataclass(frozen=True)
class OutputSettings:
    """Where a run writes, and what it does with an existing run there."""

    out: str = declare_setting("", "The run's output directory.")
    resume: bool = declare_setting(
        False, "Continue the run in that directory, until it has `steps` steps in total."
    )
    overwrite: bool = declare_setting(False, "Replace the run in that directory.")
    rules: str = declare_setting("", "The initial rule file. The run modifies only its own copy.")

    @property
    def path(self) -> Path:
        return Path(self.out).expanduser()  # no shell expands the ~ in out:=~/runs


def write_summary(path: Path, values: Mapping[str, Any]) -> None:
    """Write ``values`` and the format number to ``path`` as JSON."""
    write_text(path, json.dumps({"format": SUMMARY_FORMAT, **values}, indent=2) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write ``header`` and ``rows`` to ``path``, with booleans as 0 and 1 and formulas escaped."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_format_csv_field, header))
    writer.writerows(map(_format_csv_field, row) for row in rows)
    write_text(path, text.getvalue())


def _format_csv_field(value: Any) -> Any:
    """Prefix an apostrophe where needed. ``field.removeprefix("'")`` restores any text."""
    if isinstance(value, str):
        is_formula = value.lstrip().startswith(_FORMULA_PREFIXES)
        return f"'{value}" if is_formula or value.startswith(("'", "\t", "\r")) else value
    return int(value) if isinstance(value, bool) else value


def resolve_run_config(output: OutputSettings, overrides: Mapping[str, Any]) -> RunConfig:
    """Return the settings of a new or a resumed run, without writing anything.

    Args:
        output: The directory, and whether to resume or overwrite the run in it.
        overrides: Settings by dotted key. On resume they override the stored ones.

    Raises:
        RuleshieldError: A setting is invalid, or the run cannot start in that directory.
    """
    if output.resume:
        return _resolve_resumed_config(output, overrides)
    config = build_run_config(overrides)
    if not output.overwrite:
        _check_directory_unused(output.path)
    return config


def _check_directory_unused(directory: Path) -> None:
    existing_names = [name for name in (*RUN_FILES, *AGENT_FILES) if (directory / name).exists()]
    if not existing_names:
        return
    if existing_names == [RULES_FILE] and generated_files.is_empty_rule_file(
        directory / RULES_FILE
    ):
        return  # left by an earlier version that was killed before its first checkpoint
    if CHECKPOINT_FILE not in existing_names:
        raise RuleshieldError(
            f"{directory} already holds {existing_names[0]}, but no {CHECKPOINT_FILE} to resume "
            "from. Choose another directory, or set overwrite: edited files are kept as backups"
        )
    raise RuleshieldError(
        f"{directory} already holds a run ({existing_names[0]}). Set resume or overwrite, or "
        "choose another directory"
    )


def _resolve_resumed_config(output: OutputSettings, overrides: Mapping[str, Any]) -> RunConfig:
    directory = output.path
    if output.overwrite:
        raise RuleshieldError("resume and overwrite are mutually exclusive")
    if output.rules:
        raise RuleshieldError(
            f"rules={output.rules} cannot be combined with resume; edit {directory / RULES_FILE} "
            "instead"
        )
    stored_values = load_run_state(directory)["config"]
    stored_config = restore_run_config(stored_values, overrides.get("domain", ""))
    config_path = directory / CONFIG_FILE
    file_values = read_config(config_path) if config_path.exists() else {}
    config = apply_overrides(stored_config, {**file_values, **overrides})
    for old, new in zip(iter_settings(stored_config), iter_settings(config), strict=True):
        is_mutable = old.key.startswith(_MUTABLE_PREFIXES) and old.key not in _ARRAY_SHAPE_KEYS
        if new != old and not is_mutable:
            raise RuleshieldError(
                f"{old.key} is {old.value!r} in {directory}, and cannot change on resume; got "
                f"{new.value!r}"
            )
    return config


def restore_run_config(values: Mapping[str, Any], domain: str) -> RunConfig:
    """Return the settings of a stored run.

    Args:
        values: The stored settings, by dotted key.
        domain: The domain that the user named. Stored settings never select code to execute.
    """
    from ruleshield.envs.failure_ambiguity import allow_ambiguous_failure_test
    from ruleshield.envs.registry import resolve_stored_domain  # Gymnasium is slow to import

    current_values = upgrade_run_settings(values)
    with allow_ambiguous_failure_test():
        current_values["domain"] = resolve_stored_domain(str(values["domain"]), domain)
        return build_run_config(current_values)


def load_run_state(directory: Path) -> dict[str, Any]:
    """Return the checkpoint of the run in ``directory``, in the current format."""
    path = directory / CHECKPOINT_FILE
    if not path.exists():
        raise RuleshieldError(f"{directory} holds no run: it has no {CHECKPOINT_FILE}")
    state = checkpoint.load_checkpoint(path)
    check_state_keys(state, ("config", "training", "closed"), str(path))
    return state


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create ``directory`` if necessary, lock it, and remove its stale temporary files.

    Raises:
        RuleshieldError: Another process has the lock, or ``directory`` is not writable.
    """
    make_directory(directory)
    try:
        lock_file = (directory / ".lock").open("w")
    except OSError as error:
        raise RuleshieldError(f"cannot write to {directory}: {error.strerror}") from None
    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuleshieldError(f"another process is working in {directory}") from None
        remove_temporary_files(directory)
        yield
