"""Helpers for argument parsers: subcommands, and options derived from settings."""

import argparse
from collections.abc import Callable, Collection
from typing import Any

from ruleshield.config import format_setting_value, iter_settings
from ruleshield.errors import RuleshieldError, format_unknown_name_error


def add_subcommand(
    subparsers: Any, name: str, function: Callable[[argparse.Namespace], None], summary: str
) -> argparse.ArgumentParser:
    """Add a subcommand, and return its parser.

    Args:
        subparsers: The result of ``ArgumentParser.add_subparsers``.
        name: The subcommand's name on the command line.
        function: Stored in the parsed arguments as ``run_subcommand``.
        summary: The help text.
    """
    parser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run_subcommand=function, parser=parser)
    return parser


def add_setting_options(
    parser: argparse.ArgumentParser, defaults: Any, without: Collection[str] = ()
) -> None:
    """Add an option such as ``--learner.learning-rate`` for each setting.

    Args:
        parser: Receives the options, in one group for each section of the settings.
        defaults: A settings dataclass, whose values the help shows as the defaults.
        without: The dotted keys to omit.
    """
    group_by_section: dict[str, Any] = {"": parser}
    for setting in iter_settings(defaults):
        if setting.key in without:
            continue
        section = setting.key.rpartition(".")[0]
        if section not in group_by_section:
            group_by_section[section] = parser.add_argument_group(section)
        option_names = dict.fromkeys((f"--{setting.key.replace('_', '-')}", f"--{setting.key}"))
        help_text = setting.help
        if default := format_setting_value(setting.value):
            help_text += f" Default: {default}."
        flag_arguments = {"nargs": "?", "const": "true"} if setting.type is bool else {}
        group_by_section[section].add_argument(
            *option_names,
            dest=setting.key,
            default=argparse.SUPPRESS,
            metavar="X",
            help=help_text.replace("%", "%%"),
            **flag_arguments,
        )


def get_overrides(arguments: argparse.Namespace, defaults: Any) -> dict[str, Any]:
    """Return the values in ``arguments`` of the settings in ``defaults``, by dotted key."""
    values = vars(arguments)
    keys = (setting.key for setting in iter_settings(defaults))
    return {key: values[key] for key in keys if key in values}


def reject_unknown_options(parser: argparse.ArgumentParser, unparsed_arguments: list[str]) -> None:
    """Raise for the first of ``unparsed_arguments``, with the closest option of ``parser``."""
    if not unparsed_arguments:
        return
    argument = unparsed_arguments[0]
    if not argument.startswith("-"):
        raise RuleshieldError(
            f"unexpected argument '{argument}'; a list takes commas and no spaces"
        )
    name = argument.partition("=")[0]
    raise RuleshieldError(format_unknown_name_error("option", name, parser._option_string_actions))
