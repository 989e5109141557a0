"""``ruleshield check``: validate a domain with random steps and a short training run."""

import argparse
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from ruleshield.cli.options import add_setting_options, get_overrides
from ruleshield.config import apply_overrides, declare_setting

_TRIAL_UPDATE_STEPS = 32  # steps of trial training after learner.warm_up
_MAX_TRIAL_STEPS = 2000


@dataclass(frozen=True)
class CheckSettings:
    """The options of ``ruleshield check``."""

    steps: int = declare_setting(2000, "The number of random steps.", low=1, high=1e6)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument("domain", help="FILE.py, a Gymnasium id or a built-in domain")
    add_setting_options(parser, CheckSettings())


def run_command(arguments: argparse.Namespace) -> None:
    """Check ``arguments.domain``, and print the statistics and warnings."""
    settings = apply_overrides(CheckSettings(), get_overrides(arguments, CheckSettings()))

    # Gymnasium is slow to import, so the options are validated first.
    from ruleshield.envs.checker import check_domain
    from ruleshield.envs.domain_file import translate_domain_errors
    from ruleshield.envs.registry import DOMAINS, find_domain
    from ruleshield.rules.serialization import format_rule_listing
    from ruleshield.training.run_config import build_run_config

    domain = find_domain(arguments.domain)
    config = build_run_config({"domain": arguments.domain})  # validates the domain's own settings
    with translate_domain_errors(arguments.domain):
        report = check_domain(domain, settings.steps)
        if arguments.domain not in DOMAINS:
            trial_steps = min(config.learner.warm_up + _TRIAL_UPDATE_STEPS, _MAX_TRIAL_STEPS)
            _run_trial_training(arguments.domain, trial_steps)
    print(format_rule_listing(report.rules), end="")
    print(
        f"{domain.name} is fit to train. {settings.steps:,} random steps had "
        f"{report.episode_count:,} episodes, {report.failure_count:,} failures and "
        f"{report.goal_count:,} goals."
    )
    for warning in report.warnings:
        print(f"warning: {warning}")


def _run_trial_training(domain_name: str, step_count: int) -> None:
    """Run ``train`` briefly: its seeds, network, checkpoint and report can each fail."""
    from ruleshield.training.run import run_training
    from ruleshield.training.run_directory import OutputSettings

    with TemporaryDirectory(prefix="ruleshield-check-") as output_directory:
        run_training(OutputSettings(output_directory), {"domain": domain_name, "steps": step_count})
