"""``ruleshield.train``: the Python equivalent of the command ``ruleshield train``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruleshield.envs.domain import Domain
from ruleshield.envs.registry import get_domain_name
from ruleshield.training.run import Run, run_training
from ruleshield.training.run_directory import OutputSettings


def train(
    domain: Domain | str, out: Path | str, settings: Mapping[str, Any] = {}, resume: bool = False
) -> Run:
    """Train an agent, and write its rules, checkpoint and report.

    Progress is logged to the logger ``ruleshield`` at level INFO.

    Args:
        domain: A result of ``define``, or a built-in domain's name, a Gymnasium id or a file name.
        out: The output directory.
        settings: Overrides by dotted key, such as ``{"learner.gamma": 0.9}``.
        resume: Continue the run in ``out``.

    Returns:
        The finished run. ``summary()`` gives its results.
    """
    overrides = {**settings, "domain": get_domain_name(domain)}
    return run_training(OutputSettings(str(out), resume), overrides)
