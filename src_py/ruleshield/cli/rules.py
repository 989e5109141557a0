"""``ruleshield rules``: check, show, explain, create, transfer and export rule files."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruleshield.cli.options import add_subcommand
from ruleshield.cli.scene_arguments import OBJECT_SYNTAX, parse_ego_state, parse_object
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import make_directory, write_text
from ruleshield.logic.formatter import format_term
from ruleshield.rules.conditions import find_unsatisfiable_rules
from ruleshield.rules.describe import describe_rule
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_file import read_rules
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import format_rule_listing, format_rules
from ruleshield.rules.shield import Shield
from ruleshield.rules.transfer import transfer_rules
from ruleshield.scene.facts import format_object_atom, iter_scene_facts
from ruleshield.scene.objects import Scene
from ruleshield.scene.relations import RelationExtractor
from ruleshield.scene.vocabulary import Vocabulary

_HELP_BY_SUBCOMMAND = {
    "check": "Validate a rule file, and report the line of any error.",
    "show": "Print each rule in words, with its evidence.",
    "explain": "Show which actions are forbidden among objects, and why; without any, as show.",
    "new": "Write a file with a domain's vocabulary and no rules.",
    "map": "Transfer rules to another domain, given a mapping of classes, actions and bands.",
    "export": "Write a run's examples since its last novelty as a task for `induce` or Popper.",
}
_DOMAIN_HELP = "the domain whose vocabulary to use"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the subcommands to ``parser``."""
    subparsers = parser.add_subparsers(metavar="TASK", required=True)
    _add_file_subcommand(subparsers, "check", _run_check)
    _add_file_subcommand(subparsers, "show", _run_show)

    explain_parser = _add_file_subcommand(subparsers, "explain", _run_explain)
    explain_parser.add_argument(
        "objects",
        nargs="*",
        metavar=OBJECT_SYNTAX,
        help="relative to the agent; x is east, y north",
    )
    explain_parser.add_argument(
        "--own", nargs="+", help="a number or a level for each of the agent's state variables"
    )
    explain_parser.add_argument("--radius", help="for a robot's file: its radius in metres")
    explain_parser.add_argument("--config", type=Path, help="for a robot's file: the shield's YAML")
    explain_parser.add_argument(
        "--node", default="/shield", help="the node whose sections of --config apply"
    )

    new_parser = _add_file_subcommand(subparsers, "new", _run_new)
    new_parser.add_argument("--domain", required=True, help=_DOMAIN_HELP)
    new_parser.add_argument("--cones", type=int, help="the number of direction cones")

    map_parser = _add_file_subcommand(subparsers, "map", _run_map)
    map_parser.add_argument(
        "names", nargs="*", metavar="FROM=TO", help="such as goomba=hole; MEASURE= omits it"
    )
    map_parser.add_argument("--out", type=Path, required=True, help="a new rule file")
    map_parser.add_argument("--domain", required=True, help=_DOMAIN_HELP)

    export_parser = _add_file_subcommand(subparsers, "export", _run_export)
    export_parser.add_argument(
        "out", type=Path, metavar="TASK_DIR", help="a new or empty directory"
    )
    export_parser.add_argument("--domain", default="", help="the run's domain file, if any")


def run_command(arguments: argparse.Namespace) -> None:
    """Run the subcommand that ``arguments`` selects."""
    if arguments.file.is_dir():
        arguments.file /= "rules.pl"
    arguments.run_subcommand(arguments)


def _add_file_subcommand(
    subparsers: Any, name: str, function: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    parser = add_subcommand(subparsers, name, function, _HELP_BY_SUBCOMMAND[name])
    parser.add_argument("file", type=Path, help="a rule file, or a run directory")
    return parser


def _run_check(arguments: argparse.Namespace) -> None:
    rule_set = read_rules(arguments.file)
    Shield(rule_set)  # raises if a rule does not compile
    for warning in find_unsatisfiable_rules(rule_set):
        print(warning, file=sys.stderr)
    pinned_count = sum(rule.pinned for rule in rule_set.rules)
    learned_count = len(rule_set.rules) - pinned_count
    print(f"{arguments.file}: ok, {pinned_count} pinned and {learned_count} learned rules")


def _run_show(arguments: argparse.Namespace) -> None:
    rule_set = read_rules(arguments.file)
    vocabulary = rule_set.language.vocabulary
    bands = ", ".join(f"{name} {edge:g}" for name, edge in vocabulary.bands)
    print(f"% {vocabulary.cones} cones; bands up to ({vocabulary.unit}): {bands}")
    for rule in rule_set.rules:
        print(f"\n% {describe_rule(rule.clause)} ({rule.evidence})\n{rule.text}")


def _run_explain(arguments: argparse.Namespace) -> None:
    if not arguments.objects and not arguments.own:
        _run_show(arguments)
        return
    rule_set = read_rules(arguments.file)
    vocabulary = rule_set.language.vocabulary
    ego_state = parse_ego_state(arguments.own or [], vocabulary)
    objects = tuple(parse_object(text, vocabulary) for text in arguments.objects)
    scene = Scene(objects, own=ego_state)
    if _is_robot_vocabulary(vocabulary):
        from ruleshield.cli.robot_explanation import print_robot_explanation  # imports NumPy

        print_robot_explanation(arguments, rule_set, scene)
    elif arguments.radius or arguments.config:
        raise RuleshieldError("--radius and --config apply only to a robot's rule file")
    else:
        _print_explanation(rule_set, scene)


def _print_explanation(rule_set: RuleSet, scene: Scene) -> None:
    vocabulary = rule_set.language.vocabulary
    relations = RelationExtractor(vocabulary)(scene)
    facts = ", ".join(map(format_term, iter_scene_facts(relations, vocabulary)))
    print("facts:", facts or "none")
    if outside_count := len(scene.objects) - len(relations.objects):
        print(f"objects outside the observation field: {outside_count}")
    matches = Shield(rule_set).find_matches(relations)
    for action, action_name in enumerate(vocabulary.actions):
        action_matches = [match for match in matches if match.action == action]
        print(f"{action_name}: {'forbidden' if action_matches else 'allowed'}")
        for _, rule, object_indices in action_matches:
            causes = "".join(f", by {format_object_atom(index)}" for index in object_indices)
            print(f"    {rule.text}  % {rule.evidence}{causes}")


def _is_robot_vocabulary(vocabulary: Vocabulary) -> bool:
    if vocabulary.unit != "m":  # avoids importing NumPy for other rule files
        return False
    from ruleshield.robot.rules import check_robot_vocabulary

    try:
        check_robot_vocabulary(vocabulary)
    except RuleshieldError:
        return False
    return True


def _run_new(arguments: argparse.Namespace) -> None:
    _reject_existing_file(arguments.file)
    vocabulary = _load_domain_vocabulary(arguments.domain)
    if arguments.cones is not None:
        vocabulary = replace(vocabulary, cones=arguments.cones)
    _write_rule_file(arguments.file, RuleSet(RuleLanguage(vocabulary)))


def _run_map(arguments: argparse.Namespace) -> None:
    source_rules = read_rules(arguments.file)
    name_mapping = _parse_name_mapping(arguments.names)
    _reject_existing_file(arguments.out)
    target_language = RuleLanguage(_load_domain_vocabulary(arguments.domain))
    transferred, notes = transfer_rules(source_rules, target_language, name_mapping)
    for note in notes:
        print(note, file=sys.stderr)
    if not transferred.rules:
        raise RuleshieldError(f"no rule of {arguments.file} can be transferred")
    _write_rule_file(arguments.out, transferred)
    print(format_rule_listing(transferred), end="")


def _run_export(arguments: argparse.Namespace) -> None:
    from ruleshield.rule_learning.task_export import export_task
    from ruleshield.training.run import open_run  # slow to import

    adaptive_shield = open_run(arguments.file.parent, arguments.domain).agent.adaptive_shield
    examples = adaptive_shield.history
    export_task(arguments.out, adaptive_shield.rules.language, examples)
    failure_count = sum(example.failed for example in examples)
    safe_count = len(examples) - failure_count
    print(f"{arguments.out}: {failure_count} failures and {safe_count} safe steps")


def _parse_name_mapping(pairs: list[str]) -> dict[str, list[str]]:
    mapping = defaultdict[str, list[str]](list)
    for pair in pairs:
        source_name, separator, target_names = pair.partition("=")
        if not separator:
            raise RuleshieldError(f"'{pair}' is not of the form FROM=TO")
        mapping[source_name.strip()] += target_names.replace(",", " ").split()
    return dict(mapping)


def _reject_existing_file(path: Path) -> None:
    if path.exists():
        raise RuleshieldError(f"{path} already exists")


def _load_domain_vocabulary(domain_name: str) -> Vocabulary:
    from ruleshield.envs.registry import find_domain  # Gymnasium is slow to import

    return find_domain(domain_name).vocabulary


def _write_rule_file(path: Path, rule_set: RuleSet) -> None:
    make_directory(path.parent)
    write_text(path, format_rules(rule_set))
