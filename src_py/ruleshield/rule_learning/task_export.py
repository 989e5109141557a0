"""Export an agent's examples as a task for ``ruleshield induce`` or Popper."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import write_text
from ruleshield.ilp.bias import Predicate
from ruleshield.logic.builtins import RESERVED_PREDICATES
from ruleshield.logic.formatter import format_term
from ruleshield.logic.terms import Struct, Var
from ruleshield.rule_learning.features import get_feature_extractor
from ruleshield.rule_learning.online_learner import Example
from ruleshield.rules.language import RuleLanguage
from ruleshield.scene.facts import format_object_atom

_HEAD = Predicate("unsafe", ("scene", "action"))
_TASK_FILES = "bk.pl", "exs.pl", "bias.pl"


def export_task(
    output_directory: Path, language: RuleLanguage, examples: Sequence[Example]
) -> None:
    """Write ``examples`` to bk.pl, exs.pl and bias.pl in ``output_directory``.

    Popper's clauses have no constants, so each feature of ``language`` becomes a predicate over a
    scene and objects, and each action becomes a unary predicate.

    Raises:
        RuleshieldError: If no example is a failure, or the directory already contains a task.
    """
    if not any(example.failed for example in examples):
        raise RuleshieldError(
            f"the {len(examples)} recorded steps contain no failure, "
            "so the task would have no positive example"
        )
    _create_task_directory(output_directory)
    scenes = dict.fromkeys(example.relations for example in examples)
    scene_atoms = {scene: f"s{index}" for index, scene in enumerate(scenes)}
    action_atoms = [format_term(action) for action in language.vocabulary.actions]
    extractor = get_feature_extractor(language)
    arguments_by_feature = defaultdict(list)
    for scene, scene_atom in scene_atoms.items():
        for feature, object_indices in extractor.iter_scene_features(scene):
            object_atoms = map(format_object_atom, object_indices)
            arguments_by_feature[feature].append(",".join((scene_atom, *object_atoms)))

    used_names = {_HEAD.name}
    goals_by_predicate = {}
    fact_lines = []
    for feature, argument_lists in arguments_by_feature.items():
        name = _allocate_predicate_name(feature, used_names)
        goals_by_predicate[extractor.build_predicate(feature, name)] = feature
        fact_lines += [f"{name}({arguments})." for arguments in argument_lists]
    for action, action_atom in zip(language.vocabulary.actions, action_atoms, strict=True):
        goal = Struct("action", (action,))
        name = _allocate_predicate_name(goal, used_names)
        goals_by_predicate[Predicate(name, ("action",))] = goal
        fact_lines.append(f"{name}({action_atom}).")

    example_lines = []
    for scene, action_index, failed in sorted(examples, key=lambda example: not example.failed):
        label = "pos" if failed else "neg"
        goal_text = f"{_HEAD.name}({scene_atoms[scene]},{action_atoms[action_index]})"
        example_lines.append(f"{label}({goal_text}).")

    _write_lines(output_directory / "bk.pl", fact_lines)
    _write_lines(output_directory / "exs.pl", example_lines)
    _write_lines(output_directory / "bias.pl", _iter_bias_lines(goals_by_predicate))


def _create_task_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RuleshieldError(f"cannot write to {directory}: {error.strerror}") from None
    if any((directory / name).exists() for name in _TASK_FILES):
        raise RuleshieldError(f"{directory} already contains a task")


def _allocate_predicate_name(feature: Struct, used_names: set[str]) -> str:
    """Return a name for ``feature`` that Prolog and clingo accept, and add it to ``used_names``."""
    constants = (str(arg) for arg in feature.args if not isinstance(arg, Var))
    name = re.sub(r"\W", "_", "_".join((feature.name, *constants)), flags=re.ASCII)
    if not re.match("[a-z]", name):
        name = f"is_{name}"
    reserved_names = {"not", *(reserved_name for reserved_name, _ in RESERVED_PREDICATES)}
    while name in used_names or name in reserved_names:
        name += "_"
    used_names.add(name)
    return name


def _iter_bias_lines(goals_by_predicate: dict[Predicate, Struct]) -> Iterator[str]:
    """Yield bias.pl. It has no directions: with them, Popper 5.0.0 misses valid programs."""
    yield "max_vars(4)."
    yield "max_body(6)."
    yield ":- clause(C), #count{V : var_type(C,V,scene)} != 1."
    yield ""
    yield from _format_declaration("head_pred", _HEAD)
    for predicate, goal in goals_by_predicate.items():
        yield ""
        yield f"% {format_term(goal)}"
        yield from _format_declaration("body_pred", predicate)


def _format_declaration(declaration: str, predicate: Predicate) -> list[str]:
    name, types, _ = predicate
    return [f"{declaration}({name},{len(types)}).", f"type({name},({','.join(types)},))."]


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "".join(f"{line}\n" for line in lines))
