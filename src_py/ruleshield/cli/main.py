"""The entry point of the ``ruleshield`` command.

Each command is a module of this package with two functions: ``configure_parser(parser)`` adds
its arguments, and ``run_command(arguments)`` executes it.
"""

import argparse
import errno
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ruleshield.cli.console_logging import configure_logging
from ruleshield.cli.options import reject_unknown_options
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.extras import EXTRA_BY_MODULE, format_install_advice

GC_ALLOCATION_THRESHOLD = 50_000  # net allocations between collections; Python has 700 or 2,000

EXIT_ERROR = 1
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE

COMMANDS = {
    "train": "train an agent, and write its rules, curves and checkpoint",
    "play": "play episodes with a trained agent",
    "study": "compare agents over a domain's novelties",
    "rules": "check, show and explain rule files",
    "axioms": "learn from an axiom file, and report its contradictions",
    "induce": "learn a program from a task in the format of Popper",
    "bag": "learn rules from rosbags, audit rules against them, and repair them",
    "concepts": "mine patterns from graphs in the format of Subdue",
    "check": "validate a custom domain",
    "doctor": "check which components work on this machine, and how to install the rest",
}

#: The commands that print the library's progress log. The others print only their results.
_VERBOSE_COMMANDS = frozenset({"train", "study"})


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line. A user error prints one line to stderr and exits with status 1.

    Args:
        argv: The arguments after the program name. Defaults to ``sys.argv[1:]``.
    """
    # Imports create many objects that are never garbage, and collections would keep scanning them.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parse_arguments(argv)
        with configure_logging(verbose=argv[0] in _VERBOSE_COMMANDS):
            arguments.run(arguments)
        sys.stdout.flush()
    except RuleshieldError as error:
        _exit_with_error(str(error))
    except ModuleNotFoundError as error:  # colcon installs only what the shield needs
        if error.name in EXTRA_BY_MODULE:
            _exit_with_error(f"{error}. {format_install_advice(error.name)}")
        _exit_with_error(f"{error}; `ruleshield doctor` shows how to install each component")
    except BrokenPipeError:  # as in `ruleshield ... | head`
        _discard_stdout()
        sys.exit(EXIT_BROKEN_PIPE)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _discard_stdout()
        _exit_with_error(f"cannot write the output: {error.strerror}")
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def _parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ruleshield", description="Learn readable rules from failures, and enforce them."
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    if argv and not argv[0].startswith("-") and argv[0] not in COMMANDS:
        parser.error(format_unknown_name_error("command", argv[0], COMMANDS))
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if argv[:1] == [name]:  # importing only the selected command shortens start-up
            module = import_module(f"ruleshield.cli.{name}")
            module.configure_parser(subparser)
            subparser.set_defaults(run=module.run_command)
    arguments, unparsed_arguments = parser.parse_known_args(argv)
    innermost_parser = getattr(arguments, "parser", subparsers.choices[argv[0]])
    reject_unknown_options(innermost_parser, unparsed_arguments)
    return arguments


def _exit_with_error(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(EXIT_ERROR)


def _discard_stdout() -> None:
    """Redirect stdout to the null device, so that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
