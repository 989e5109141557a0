"""``ruleshield train``: train an agent, and write its run directory."""

import argparse
import sys
from pathlib import Path

from ruleshield.cli.options import add_setting_options, get_overrides
from ruleshield.config import apply_overrides
from ruleshield.errors import RuleshieldError
from ruleshield.signals import defer_signals
from ruleshield.training import run_directory
from ruleshield.training.run_config import RunConfig, read_overrides


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument("domain", help="a built-in domain, a Gymnasium id, or FILE.py")
    parser.add_argument("--config", type=Path, help="a YAML file of settings; options override it")
    add_setting_options(parser, run_directory.OutputSettings())
    add_setting_options(parser, RunConfig(), without=["domain"])


def run_command(arguments: argparse.Namespace) -> None:
    """Train with the settings in ``arguments``. An interrupted run is saved, and can be resumed."""
    defaults = run_directory.OutputSettings()
    output_settings = apply_overrides(defaults, get_overrides(arguments, defaults))
    if not output_settings.out:
        raise RuleshieldError("pass the run's output directory with --out DIR")
    file_overrides = read_overrides(arguments.config, arguments.domain) if arguments.config else {}
    overrides = {**file_overrides, **get_overrides(arguments, RunConfig())}
    # Report an invalid setting before the slow imports.
    run_directory.resolve_run_config(output_settings, overrides)

    from ruleshield.training.run import run_training

    with defer_signals() as is_interrupted:
        result = run_training(
            output_settings, overrides, interrupted=is_interrupted, progress_bar=sys.stdout.isatty()
        )
    print(result.format_summary(), flush=True)
    if not result.is_finished:
        raise KeyboardInterrupt
