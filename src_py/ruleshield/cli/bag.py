"""``ruleshield bag``. Results go to stdout; notes and warnings go to stderr."""

import argparse
import io
import json
import math
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ruleshield.bags import formatting, learn, parameter_file
from ruleshield.bags.audit import Audit, NamedRuleSet
from ruleshield.bags.audit_limits import METRICS, AuditLimit, find_limit_violations
from ruleshield.bags.replay.bag_replay import BagReplay, ReplayOptions
from ruleshield.bags.replay.frame_resolver import TRANSFORM_SYNTAX
from ruleshield.bags.storage.bag import is_bag_file, open_bag
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.bags.storage.repair import get_default_output_path, repair_bag
from ruleshield.cli.options import add_setting_options, add_subcommand, get_overrides
from ruleshield.config import apply_overrides, flatten_settings, read_yaml_document
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import make_directory, read_text, wait_for_directory_lock, write_text
from ruleshield.reporting.audit_report import render_audit_report
from ruleshield.robot.rules import check_robot_rules
from ruleshield.robot.settings import CreditAssignmentSettings, ShieldNodeSettings, VelocitySettings
from ruleshield.ros_parameters import find_sections, qualify_name
from ruleshield.rules.rewriter import rewrite_learned_rules
from ruleshield.rules.serialization import format_rules, parse_rules

EXIT_LIMIT_EXCEEDED = 3

_INFO_HELP = "List a bag's topics, and report missing or damaged data."
_AUDIT_HELP = "Replay a bag through the shield, and report what it would have changed."
_LEARN_HELP = "Learn rules from the failures in one or more bags."
_REPAIR_HELP = "Copy the readable messages of a bag into a new bag that other tools can open."

_SETTING_BY_OPTION = {
    "command_topic": "topics.command",
    "scan_topic": "topics.scans",
    "failure_topic": "topics.failures",
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the subcommands to ``parser``."""
    subparsers = parser.add_subparsers(metavar="TASK", required=True)
    _add_common_arguments(add_subcommand(subparsers, "info", _run_info, _INFO_HELP))
    _add_audit_arguments(add_subcommand(subparsers, "audit", _run_audit, _AUDIT_HELP))
    _add_learn_arguments(add_subcommand(subparsers, "learn", _run_learn, _LEARN_HELP))
    repair_parser = add_subcommand(subparsers, "repair", _run_repair, _REPAIR_HELP)
    _add_common_arguments(repair_parser)
    repair_parser.add_argument("--out", type=Path, help="the new bag; default: BAG_repaired")


def run_command(arguments: argparse.Namespace) -> None:
    """Run the subcommand that ``arguments`` selects."""
    try:
        arguments.run_subcommand(arguments)
    except RuleshieldError as error:  # its message may quote text from the bag
        raise RuleshieldError(formatting.escape_control_characters(str(error))) from None


def _add_common_arguments(parser: argparse.ArgumentParser, multiple_bags: bool = False) -> None:
    parser.add_argument(
        "bag",
        type=Path,
        nargs="+" if multiple_bags else None,
        help="a rosbag2 directory, or an .mcap, .db3 or ROS 1 .bag file",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    _add_repeatable_option(
        parser, "--msg-path", "PATH", "a .msg file or directory, for types that the bag lacks"
    )


def _add_audit_arguments(parser: argparse.ArgumentParser) -> None:
    _add_common_arguments(parser)
    add_file_option = partial(parser.add_argument, type=Path, metavar="FILE")
    add_file_option("--rules", help="default: those of --config, else recorded, else shipped")
    add_file_option("--against", help="a second rule file, to report the difference")
    add_file_option("--html", help="write a timeline with each intervention's scene")
    add_file_option("--csv", help="write a row for each change to a command")
    _add_repeatable_option(
        parser,
        "--limit",
        "MEASURE=N[%]",
        f"exit with status {EXIT_LIMIT_EXCEEDED} above this. Measures: {', '.join(METRICS)}",
    )
    _add_replay_options(parser)


def _add_learn_arguments(parser: argparse.ArgumentParser) -> None:
    _add_common_arguments(parser, multiple_bags=True)
    add_file_option = partial(parser.add_argument, type=Path, metavar="FILE")
    add_file_option("--out", required=True, help="the rule file to create or extend")
    add_file_option("--rules", help="the initial rules, if --out is a new file")
    _add_replay_options(parser)
    add_setting_options(parser, CreditAssignmentSettings())


def _add_replay_options(parser: argparse.ArgumentParser) -> None:
    _add_repeatable_option(
        parser,
        "--failure-topic",
        "TOPIC[:FIELD[=VALUE]]",
        "each rising edge is a failure; FIELD may be A,B",
    )
    _add_repeatable_option(
        parser, "--scan-topic", "TOPIC", "a LaserScan topic; default: found by name or type"
    )
    parser.add_argument(
        "--command-topic",
        metavar="TOPIC",
        help="a Twist or TwistStamped topic; default: found by name or type",
    )
    _add_repeatable_option(
        parser,
        "--transform",
        TRANSFORM_SYNTAX,
        "a sensor's pose in the base frame, in metres and radians",
    )
    parser.add_argument(
        "--clock",
        choices=("auto", "received", "stamps", "restamp"),
        default="auto",
        help="use receive times, use the first sensor's stamps, or replace stamps by receive times",
    )
    parser.add_argument("--config", type=Path, help="the shield's YAML file; options override it")
    parser.add_argument(
        "--node",
        metavar="NAME",
        help="the node whose sections of --config apply; default: the bag's shield, or /shield",
    )
    add_setting_options(parser, VelocitySettings(), without=["report_only"])


def _add_repeatable_option(
    parser: argparse.ArgumentParser, name: str, metavar: str, help_text: str
) -> None:
    parser.add_argument(name, action="append", default=[], metavar=metavar, help=help_text)


def _run_info(arguments: argparse.Namespace) -> None:
    with open_bag(arguments.bag) as bag:
        summary = bag.get_summary()
    _print_result(summary, formatting.format_bag_info(summary), arguments.json)


def _run_repair(arguments: argparse.Namespace) -> None:
    with open_bag(arguments.bag) as bag:
        output_path = arguments.out or get_default_output_path(bag)
        repair_bag(bag, output_path, MessageDefinitions(arguments.msg_path))
        with open_bag(output_path) as copy:
            summary = {**copy.get_summary(), "out": str(output_path), "warnings": bag.warnings}
    messages = formatting.format_count(summary["messages"], "message")
    line = f"Wrote {messages} to {output_path}. {arguments.bag} is unchanged."
    _print_result(summary, [line], arguments.json)


def _run_audit(arguments: argparse.Namespace) -> None:
    limits = [AuditLimit.from_text(text) for text in arguments.limit]
    config, config_warnings = _load_config(arguments, [arguments.bag])
    rule_paths = [arguments.rules] if arguments.rules else []
    if config and not rule_paths:
        rule_paths = parameter_file.find_rule_paths(config, arguments.config, _print_note)
    rules = _load_named_rules(rule_paths) if rule_paths else None
    baseline_rules = _load_named_rules([arguments.against]) if arguments.against else None

    csv_buffer = io.StringIO()
    on_change = formatting.create_csv_writer(csv_buffer) if arguments.csv else None
    with open_bag(arguments.bag) as bag:
        _prepare_report_paths(arguments, rule_paths)
        replay = BagReplay(bag, _build_replay_options(arguments, config))
        audit = Audit(replay, rules, baseline_rules, capture_scenes=bool(arguments.html))
        summary = audit.run(on_change)
    summary["warnings"] += config_warnings

    lines = list(formatting.format_audit(summary))
    violations = find_limit_violations(limits, summary) if limits else []
    if limits:
        summary |= {"passed": not violations, "breaches": violations}
        lines += ["", f"FAILED: {'; '.join(violations)}" if violations else "PASSED"]
    if arguments.csv:
        write_text(arguments.csv, csv_buffer.getvalue())
    if arguments.html:
        write_text(arguments.html, render_audit_report(audit, summary))
    _print_result(summary, lines, arguments.json)
    if violations:
        sys.exit(EXIT_LIMIT_EXCEEDED)


def _run_learn(arguments: argparse.Namespace) -> None:
    output_path, initial_path = arguments.out, arguments.rules
    if output_path.exists():
        if initial_path and initial_path.resolve() != output_path.resolve():
            raise RuleshieldError(f"{output_path} already exists; to extend it, omit --rules")
        initial_path = output_path
    text = read_text(initial_path) if initial_path else format_rules(learn.create_empty_rules())
    source_path = initial_path or output_path
    initial_rules = check_robot_rules(parse_rules(text, str(source_path)), source_path)

    config, config_warnings = _load_config(arguments, arguments.bag)
    for warning in config_warnings:
        _print_diagnostic("warning", warning)
    for key in filter(config.get, ("rules", "learned_rules")):
        _print_note(f"{arguments.config}: '{key}' is ignored; pass a rule file with --rules")
    credit_settings = _build_credit_settings(arguments, config)
    options = _build_replay_options(arguments, config)
    examples = learn.collect_examples(arguments.bag, options, initial_rules, credit_settings)
    rules, summary = learn.learn_rules(initial_rules, examples)

    with wait_for_directory_lock(output_path.parent):
        if output_path.exists() and read_text(output_path) != text:
            raise RuleshieldError(
                f"{output_path} was modified concurrently, and is not overwritten; run this again"
            )
        write_text(output_path, rewrite_learned_rules(text, rules))

    new_rules = formatting.format_count(sum(rule["new"] for rule in summary["rules"]), "new rule")
    footer = f"Wrote {output_path}: {new_rules}, {len(rules.rules)} in all."
    if not any(rule.pinned for rule in rules.rules):
        footer += " Pass it to the shield as learned_rules, so that the shipped rules still apply."
    lines = [*formatting.format_learning_summary(summary), "", footer]
    _print_result({**summary, "out": str(output_path)}, lines, arguments.json)


def _prepare_report_paths(arguments: argparse.Namespace, rule_paths: list[Path]) -> None:
    """Create the reports' directories. Reject a path of a bag, an input or the other report."""
    input_paths = arguments.bag, *rule_paths, arguments.against, arguments.config
    reserved_paths = {path.resolve() for path in input_paths if path}
    for path in filter(None, (arguments.csv, arguments.html)):
        if path.resolve() in reserved_paths or (path.exists() and is_bag_file(path)):
            raise RuleshieldError(f"{path} would be overwritten; choose another file")
        reserved_paths.add(path.resolve())
        make_directory(path.parent)


def _load_named_rules(paths: list[Path]) -> NamedRuleSet:
    return NamedRuleSet(" and ".join(map(str, paths)), parameter_file.load_rule_files(paths))


def _build_replay_options(arguments: argparse.Namespace, config: dict[str, Any]) -> ReplayOptions:
    replay_keys = flatten_settings(VelocitySettings()).keys() - {"report_only"}
    overrides = {key: value for key, value in config.items() if key in replay_keys}
    overrides |= get_overrides(arguments, VelocitySettings())
    for option, key in _SETTING_BY_OPTION.items():
        if value := getattr(arguments, option):
            overrides[key] = value
    return ReplayOptions(overrides, arguments.transform, arguments.msg_path, arguments.clock)


def _build_credit_settings(
    arguments: argparse.Namespace, config: dict[str, Any]
) -> CreditAssignmentSettings:
    file_overrides = {key: value for key, value in config.items() if key.startswith("blame.")}
    settings = apply_overrides(ShieldNodeSettings(), file_overrides).blame
    return apply_overrides(settings, get_overrides(arguments, settings))


def _load_config(
    arguments: argparse.Namespace, bag_paths: list[Path]
) -> tuple[dict[str, Any], list[str]]:
    """Return the settings of ``--config`` for the bags' shield node, and any warnings."""
    path = arguments.config
    if not path:
        if arguments.node:
            raise RuleshieldError("--node requires --config")
        return {}, []
    sections = find_sections(read_yaml_document(path))
    overrides = get_overrides(arguments, VelocitySettings())
    command_topic = arguments.command_topic or overrides.get("topics.command", "")
    node_name = qualify_name(
        arguments.node or parameter_file.infer_node_name(sections, bag_paths, command_topic)
    )
    if sections and not any(section.matches_node(node_name) for section in sections):
        patterns = ", ".join(section.pattern for section in sections)
        return {}, [f"{path} has no section for {node_name}; choose with --node from {patterns}"]
    return parameter_file.read_shield_config(path, node_name, _print_note), []


def _print_diagnostic(severity: str, text: str) -> None:
    print(f"{severity}: {formatting.escape_control_characters(text)}", file=sys.stderr)


def _print_note(text: str) -> None:
    _print_diagnostic("note", text)


def _print_result(summary: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    """Print the notes and warnings of ``summary``, then either ``summary`` or ``lines``."""
    for note in summary.get("notes", ()):
        _print_note(note)
    for warning in summary.get("warnings", ()):
        _print_diagnostic("warning", warning)
    if as_json:
        print(json.dumps(_replace_non_finite(summary), indent=2))
    else:
        print("\n".join(map(formatting.escape_control_characters, lines)))


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity by None: a command can contain them, but JSON cannot."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
