"""The features from which learned rules are built.

A feature is a goal such as ``within(O0, near)`` or ``beyond(O0, O1)``: a relation or a definition
whose arguments are constants, except for variables that stand for objects.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.bias import Predicate
from ruleshield.logic.terms import PredicateKey, Struct, Term, Var, iter_variables
from ruleshield.rules.conditions import get_condition_compiler
from ruleshield.rules.language import RuleLanguage
from ruleshield.scene.facts import format_object_atom
from ruleshield.scene.relations import ObjectAttributes, Relations

#: The maximum number of answers of one predicate in one scene.
MAX_ANSWERS = 256

_SCENE_CACHE_SIZE = 1024
_BASE_RELATIONS = ("object", 2), ("direction", 2), ("motion", 2), ("passes", 2)
# Standard definitions that are independent of the scene, or that hold for too many constants.
_EXCLUDED_DEFINITIONS = {("no_further", 2), ("clockwise", 3), ("sector", 3), ("passes_sector", 3)}


class FeatureMatch(NamedTuple):
    """A feature, and the index of the object that each of its variables is bound to."""

    feature: Struct
    object_indices: tuple[int, ...]


class FeatureExtractor:
    """Computes and caches the features of scenes, for the predicates of ``language``."""

    def __init__(self, language: RuleLanguage) -> None:
        self._language = language
        # A predicate of one object maps to the attribute columns it reads; of the ego state, to ().
        self._attribute_columns: dict[PredicateKey, tuple[int, ...]] = {}
        scene_predicates = []
        definitions = (
            key for key in language.clauses_by_predicate if key not in _EXCLUDED_DEFINITIONS
        )
        for key in (*_BASE_RELATIONS, *definitions):
            conditions = get_condition_compiler(language).split_body([_build_open_goal(key)])
            if conditions is None:
                scene_predicates.append(key)
            else:
                self._attribute_columns[key] = conditions[0].columns
        self._scene_predicates = tuple(scene_predicates)  # these depend on the whole scene
        self._feature_cache: dict[tuple[PredicateKey, tuple[str, ...]], list[Struct]] = {}
        self._find_matches_cached = lru_cache(maxsize=_SCENE_CACHE_SIZE)(self._find_matches)

    def iter_scene_features(self, scene: Relations) -> Iterator[FeatureMatch]:
        """Yield every feature that holds in ``scene``."""
        for key in self._attribute_columns:
            for feature in self.get_ego_features(key, scene.own):
                yield FeatureMatch(feature, ())
            for index, attributes in enumerate(scene.objects):
                for feature in self.get_object_features(key, attributes):
                    yield FeatureMatch(feature, (index,))
        yield from self._find_matches_cached(self._scene_predicates, scene)

    def get_object_features(self, key: PredicateKey, attributes: ObjectAttributes) -> list[Struct]:
        """Return the features of predicate ``key``, if it reads only ``attributes``."""
        columns = self._attribute_columns.get(key)
        if not columns:
            return []
        values = tuple([attributes[column] for column in columns])
        return self._get_cached_features(key, values, Relations((), (attributes,)))

    def get_ego_features(self, key: PredicateKey, ego_state: tuple[str, ...]) -> list[Struct]:
        """Return the features of predicate ``key``, if it reads only ``ego_state``."""
        if self._attribute_columns.get(key) != ():
            return []
        return self._get_cached_features(key, ego_state, Relations(ego_state, ()))

    def build_predicate(self, feature: Struct, name: str) -> Predicate:
        """Declare ``feature`` as an ILP predicate called ``name``, over a scene and its objects.

        Only a class test or a user-defined predicate may introduce an object variable.
        """
        object_count = len(list(iter_variables(feature)))
        is_generator = feature.key in (("object", 2), *self._language.custom_predicates)
        input_count = 1 if is_generator else 1 + object_count
        return Predicate(name, ("scene", *["object"] * object_count), frozenset(range(input_count)))

    def _get_cached_features(
        self, key: PredicateKey, values: tuple[str, ...], scene: Relations
    ) -> list[Struct]:
        if (key, values) not in self._feature_cache:
            matches = self._find_matches((key,), scene)
            self._feature_cache[key, values] = [match.feature for match in matches]
        return self._feature_cache[key, values]

    def _find_matches(self, keys: tuple[PredicateKey, ...], scene: Relations) -> list[FeatureMatch]:
        facts = self._language.build_facts(scene)
        index_by_atom = {format_object_atom(index): index for index in range(len(scene.objects))}
        matches: dict[FeatureMatch, None] = {}
        for goal in map(_build_open_goal, keys):
            with suppress(RuleshieldError):  # a definition that raises gives no further features
                for answer in islice(self._language.program.solve([goal], facts), MAX_ANSWERS):
                    values = map(answer.__getitem__, iter_variables(goal))
                    matches[_build_match(goal.name, values, index_by_atom)] = None
        return list(matches)


@lru_cache(maxsize=8)
def get_feature_extractor(language: RuleLanguage) -> FeatureExtractor:
    """Return the shared extractor of ``language``, so that its caches are reused."""
    return FeatureExtractor(language)


def _build_open_goal(key: PredicateKey) -> Struct:
    name, arity = key
    return Struct(name, tuple(Var(f"X{position}") for position in range(arity)))


def _build_match(name: str, values: Iterable[Term], index_by_atom: dict[str, int]) -> FeatureMatch:
    """Convert an answer to a feature, replacing its object atoms with the variables O0, O1, ..."""
    args: list[Term] = []
    object_indices: list[int] = []
    for value in values:
        if isinstance(value, str) and value in index_by_atom:
            args.append(Var(f"O{len(object_indices)}"))
            object_indices.append(index_by_atom[value])
        else:
            args.append(value)
    return FeatureMatch(Struct(name, tuple(args)), tuple(object_indices))
