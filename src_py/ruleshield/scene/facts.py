"""Convert relations and vocabularies to and from Prolog facts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ruleshield.errors import RuleshieldError
from ruleshield.logic.terms import Struct
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import RELATIONS, BinEdges, NameGroups, Vocabulary

#: The predicates that describe a scene, with the sorts of their arguments.
SCENE_PREDICATES = {
    **{(name, 2): ("object", sort) for name, sort in RELATIONS.items()},
    ("own", 2): ("measure", "level"),
}

#: The predicates that declare a vocabulary, with the sorts of their arguments.
DECLARATIONS = {
    ("action", 1): ("action",),
    ("class", 1): ("class",),
    ("action_is", 2): ("action", "action group"),
    ("class_is", 2): ("class", "class group"),
    ("unit", 1): ("unit",),
    ("field", 2): ("number", "number"),
    ("horizon", 1): ("number",),
    ("band", 2): ("band", "number"),
    ("level", 3): ("measure", "level", "number"),
    ("cone", 2): ("cone", "number"),
}

_BEARING_DECIMALS = 3


def format_object_atom(index: int) -> str:
    """Return the atom that denotes the object at ``index`` in a scene."""
    return f"o{index}"


def iter_scene_facts(relations: Relations, vocabulary: Vocabulary) -> Iterator[Struct]:
    """Yield ``relations`` as facts of ``SCENE_PREDICATES``, with the names of ``vocabulary``."""
    for variable, bin_name in zip(vocabulary.sorts["measure"], relations.own, strict=False):
        yield Struct("own", (variable, bin_name))
    for column, relation in enumerate(RELATIONS):
        for index, attributes in enumerate(relations.objects):
            if value := attributes[column]:
                if relation == "object":
                    value = vocabulary.resolve_class(value)
                yield Struct(relation, (format_object_atom(index), value))


def iter_vocabulary_facts(vocabulary: Vocabulary) -> Iterator[Struct]:
    """Yield ``vocabulary`` as facts of ``DECLARATIONS``. Cone bearings are in degrees."""
    for action in vocabulary.actions:
        yield Struct("action", (action,))
    for class_name in vocabulary.classes:
        yield Struct("class", (class_name,))
    yield from _iter_membership_facts("action_is", vocabulary.action_groups)
    yield from _iter_membership_facts("class_is", vocabulary.class_groups)
    yield Struct("unit", (vocabulary.unit,))
    yield Struct("field", vocabulary.field)
    yield Struct("horizon", (vocabulary.horizon,))
    for band in vocabulary.bands:
        yield Struct("band", band)
    for variable, bin_edges in vocabulary.own:
        for bin_name, edge in bin_edges:
            yield Struct("level", (variable, bin_name, edge))
    for index, cone in enumerate(vocabulary.cone_names):
        bearing = round(360 * index / vocabulary.cones, _BEARING_DECIMALS)
        yield Struct("cone", (cone, bearing))


def parse_vocabulary(facts: list[Struct]) -> Vocabulary:
    """Return the vocabulary that ``facts`` declare. Their argument types must be valid.

    Raises:
        RuleshieldError: The declarations are incomplete or inconsistent.
    """
    arguments: dict[str, list[Any]] = defaultdict(list)
    for fact in dict.fromkeys(facts):
        arguments[fact.name].append(fact.args)
    for name in ("unit", "field", "horizon"):
        if (fact_count := len(arguments[name])) != 1:
            raise RuleshieldError(
                f"the vocabulary needs exactly one '{name}' fact, got {fact_count}"
            )
    bins_by_variable: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for variable, bin_name, edge in arguments["level"]:
        bins_by_variable[variable].append((bin_name, edge))
    vocabulary = Vocabulary(
        actions=tuple(action for (action,) in arguments["action"]),
        classes=tuple(class_name for (class_name,) in arguments["class"]),
        bands=_sort_bins(arguments["band"]),
        field=arguments["field"][0],
        cones=len(arguments["cone"]),
        horizon=arguments["horizon"][0][0],
        unit=arguments["unit"][0][0],
        own=tuple((variable, _sort_bins(bins)) for variable, bins in bins_by_variable.items()),
        action_groups=_collect_groups(arguments["action_is"]),
    )
    memberships = dict.fromkeys(
        (vocabulary.resolve_class(name), group) for name, group in arguments["class_is"]
    )
    vocabulary = replace(vocabulary, class_groups=_collect_groups(list(memberships)))
    expected_cones = {
        fact.args for fact in iter_vocabulary_facts(vocabulary) if fact.name == "cone"
    }
    if set(arguments["cone"]) != expected_cones:
        raise RuleshieldError(
            f"the 'cone' facts must match `ruleshield rules new --cones {vocabulary.cones}`"
        )
    return vocabulary


def _iter_membership_facts(predicate: str, groups: NameGroups) -> Iterator[Struct]:
    for group, members in groups:
        for member in members:
            yield Struct(predicate, (member, group))


def _collect_groups(memberships: list[tuple[str, str]]) -> NameGroups:
    members_by_group: dict[str, list[str]] = defaultdict(list)
    for member, group in memberships:
        members_by_group[group].append(member)
    return tuple((group, tuple(members)) for group, members in members_by_group.items())


def _sort_bins(bins: list[tuple[str, float]]) -> BinEdges:
    return tuple(sorted(bins, key=lambda name_and_edge: name_and_edge[1]))
