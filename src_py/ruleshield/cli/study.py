"""``ruleshield study``: compare agents over levels and seeds."""

import argparse
from difflib import get_close_matches
from pathlib import Path

from ruleshield.cli.options import add_setting_options, get_overrides
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.studies.protocols import PROTOCOL_BY_STUDY
from ruleshield.studies.runner import run_study
from ruleshield.studies.spec import PER_TRIAL_SETTINGS, StudySettings
from ruleshield.training.run_config import RunConfig, read_overrides

_MIN_TYPO_SIMILARITY = 0.75  # between a name and that of a built-in study


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument(
        "name",
        metavar="NAME",
        help=f"a study's YAML file, {', '.join(PROTOCOL_BY_STUDY)}, or any domain",
    )
    parser.add_argument(
        "--out", type=Path, required=True, help="a new directory, or that of a study to resume"
    )
    parser.add_argument("--config", type=Path, help="a YAML file of settings for all agents")
    add_setting_options(parser, StudySettings())
    add_setting_options(parser, RunConfig(), without=PER_TRIAL_SETTINGS)


def run_command(arguments: argparse.Namespace) -> None:
    """Run or resume the study ``arguments.name``."""
    name = arguments.name
    study_overrides = get_overrides(arguments, StudySettings())
    file_overrides = read_overrides(arguments.config, name) if arguments.config else {}
    run_overrides = {
        key: value for key, value in file_overrides.items() if key not in PER_TRIAL_SETTINGS
    }
    run_overrides |= get_overrides(arguments, RunConfig())
    _reject_misspelled_study(name)
    run_study(name, study_overrides, run_overrides, arguments.out.expanduser())


def _reject_misspelled_study(name: str) -> None:
    """Suggest the closest built-in study. The later error would suggest a domain instead."""
    if name in PROTOCOL_BY_STUDY or Path(name).suffix:
        return
    if get_close_matches(name, PROTOCOL_BY_STUDY, cutoff=_MIN_TYPO_SIMILARITY):
        raise RuleshieldError(format_unknown_name_error("study", name, PROTOCOL_BY_STUDY))
