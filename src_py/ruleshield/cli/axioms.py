"""``ruleshield axioms``: report how well each axiom of a file can be satisfied."""

import argparse
from pathlib import Path

from ruleshield.agents.ltn.settings import PriorSettings
from ruleshield.config import apply_overrides
from ruleshield.errors import RuleshieldError
from ruleshield.extras import import_optional
from ruleshield.file_io import read_text


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument("file", type=Path, metavar="FILE", help="an axiom file")
    parser.add_argument(
        "--domain", default="collect", help="the domain that defines its classes (default: collect)"
    )
    parser.add_argument("--more-maps", default="", help="the same as the setting priors.more_maps")


def run_command(arguments: argparse.Namespace) -> None:
    """Print the satisfaction of each axiom in ``arguments.file``, and raise if they conflict."""
    text = read_text(arguments.file)
    settings = apply_overrides(PriorSettings(), {"more_maps": arguments.more_maps})
    map_predicates = settings.map_predicates

    # Gymnasium and torch are slow to import, so the arguments are validated first.
    import_optional("ltn", "ruleshield axioms")
    from ruleshield.agents.ltn.theory import get_theory
    from ruleshield.envs.registry import find_domain
    from ruleshield.training.ltn_agent_factory import build_grid

    grid = build_grid(find_domain(arguments.domain))
    report = get_theory(text, grid, map_predicates, str(arguments.file)).satisfaction_report
    print("\n".join(report.format_table()))
    if problems := report.format_problems():
        raise RuleshieldError(f"{arguments.file}: {'; '.join(problems)}")
