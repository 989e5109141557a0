"""Candidate rules over several objects, for failures that no single-object rule explains."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.background import Background
from ruleshield.ilp.bias import Bias, Predicate
from ruleshield.ilp.learner import Learner
from ruleshield.logic.terms import Clause, Struct, Term, Var, iter_variables
from ruleshield.rule_learning.features import get_feature_extractor
from ruleshield.rule_learning.scoring import RULE_COST, CandidateRule, Goals
from ruleshield.rules.batch_evaluator import get_batch_evaluator
from ruleshield.rules.conditions import get_condition_compiler
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.scene_index import SceneIndex
from ruleshield.scene.relations import Relations

MAX_OBJECTS = 3
MAX_GOALS = 5
#: Above the default cost of a failure, so one failure, which may be a coincidence, gives no rule.
MULTI_OBJECT_RULE_COST = RULE_COST + 12.0

_GOAL_COST = 1.0
_OBJECT_VARIABLE_NAMES = "OPQ"
_FIRST_ROUND_CANDIDATES = 2500  # fewer, because this round has no counterexamples yet
_ROUND_CANDIDATES = 7500
_MAX_POSITIVES = 12
_POSITIVE_WEIGHT = 3  # in literals, so that two failures justify a rule with four goals
_NEGATIVES_PER_ROUND = 48
_FIRST_SCAN_SCENES = 2000  # usually enough to refute a coincidental rule
_SCAN_GROWTH_FACTOR = 4
_SCAN_CACHE_SIZE = 256


@dataclass
class _ScanProgress:
    """The indices of the scenes that satisfy a body, among the first ``scanned_count``."""

    matches: list[int] = field(default_factory=list)
    scanned_count: int = 0


class MultiObjectSearch:
    """Runs the ILP engine on the examples of one action.

    Args:
        failure_scenes: The scenes in which the action led to a failure. It may grow.
        safe_scenes: The scenes in which it was safe. It may grow.
    """

    def __init__(self, failure_scenes: SceneIndex, safe_scenes: SceneIndex) -> None:
        self._failure_scenes = failure_scenes
        self._safe_scenes = safe_scenes
        self._get_scan_progress = lru_cache(maxsize=_SCAN_CACHE_SIZE)(lambda *key: _ScanProgress())

    def find_bodies(
        self, language: RuleLanguage, target_failures: int, max_candidates: int
    ) -> list[Goals]:
        """Learn rule bodies in rounds. Each round adds the false positives of the previous one.

        Args:
            target_failures: Bitset of failure scenes. The most recent are the positive examples.
            max_candidates: The search budget of all rounds together.
        """
        safe_scenes = self._safe_scenes
        positive_indices = self._failure_scenes.to_indices(target_failures)[-_MAX_POSITIVES:]
        task = _InductionTask(language, self._failure_scenes, positive_indices)
        recent_indices = list(range(safe_scenes.scene_count)[-_NEGATIVES_PER_ROUND:])
        task.add_scenes(safe_scenes, recent_indices, is_positive=False)
        bodies = task.learn_bodies(min(max_candidates, _FIRST_ROUND_CANDIDATES))
        for consumed in range(_FIRST_ROUND_CANDIDATES, max_candidates, _ROUND_CANDIDATES):
            counterexamples = []
            for body in bodies:
                max_count = _NEGATIVES_PER_ROUND // len(bodies)
                with suppress(RuleshieldError):
                    counterexamples += self._find_matches(language, body, safe_scenes, max_count)
            if not task.add_scenes(safe_scenes, counterexamples, is_positive=False):
                break
            bodies = task.learn_bodies(min(max_candidates - consumed, _ROUND_CANDIDATES))
        return bodies

    def evaluate_bodies(
        self, language: RuleLanguage, bodies: Iterable[Goals], failure_cost: float
    ) -> list[CandidateRule]:
        """Count the evidence of ``bodies``. Omit those without a gain at ``failure_cost``."""
        failure_scenes = self._failure_scenes
        candidates = []
        for body in dict.fromkeys(bodies):
            with suppress(RuleshieldError):  # a definition may raise on some scene
                failure_indices = self._find_matches(
                    language, body, failure_scenes, failure_scenes.scene_count
                )
                break_even_count = math.ceil(failure_cost * len(failure_indices))
                safe_indices = self._find_matches(
                    language, body, self._safe_scenes, break_even_count
                )
                if len(safe_indices) < break_even_count:
                    prior_cost = MULTI_OBJECT_RULE_COST + _GOAL_COST * len(body)
                    failures = failure_scenes.from_indices(failure_indices)
                    candidates.append(CandidateRule(body, prior_cost, failures, len(safe_indices)))
        return candidates

    def _find_matches(
        self, language: RuleLanguage, body: Goals, scenes: SceneIndex, max_count: int
    ) -> list[int]:
        """Return the indices of the first ``max_count`` of ``scenes`` that satisfy ``body``."""
        indices = scenes.to_indices(_prefilter_scenes(language, body, scenes))
        if all(map(get_condition_compiler(language).compile_goal, body)):
            return indices[:max_count].tolist()  # without a join, the prefilter is exact
        evaluator = get_batch_evaluator(language)
        progress = self._get_scan_progress(evaluator, body, scenes)
        while len(progress.matches) < max_count and progress.scanned_count < scenes.scene_count:
            scan_end = _SCAN_GROWTH_FACTOR * progress.scanned_count + _FIRST_SCAN_SCENES
            scan_end = min(scan_end, scenes.scene_count)
            start, stop = np.searchsorted(indices, (progress.scanned_count, scan_end))
            progress.matches += evaluator.find_matching_scenes(body, scenes, indices[start:stop])
            progress.scanned_count = scan_end
        return progress.matches[:max_count]


def _prefilter_scenes(language: RuleLanguage, body: Goals, scenes: SceneIndex) -> int:
    """Return the bitset of ``scenes`` where, for each variable, an object meets its unary goals."""
    compiler = get_condition_compiler(language)
    rows_by_variable: dict[tuple[Var, ...], int] = defaultdict(scenes.find_rows)
    for goal in body:
        if condition := compiler.compile_goal(goal):
            rows_by_variable[tuple(iter_variables(goal))] &= scenes.find_rows(condition)
    matches = scenes.get_all_scenes()
    for rows in rows_by_variable.values():
        matches &= scenes.find_scenes_with_rows(rows)
    return matches


class _InductionTask:
    """An ILP task whose examples are scenes.

    Its predicates are the features that the latest positive scene shares with another one. Each is
    named after its index in ``_features``.
    """

    def __init__(
        self, language: RuleLanguage, failure_scenes: SceneIndex, positive_indices: np.ndarray
    ) -> None:
        extractor = get_feature_extractor(language)
        *earlier_features, latest_features = (
            dict.fromkeys(match.feature for match in extractor.iter_scene_features(scene))
            for scene in map(failure_scenes.get_scene, positive_indices)
        )
        self._features = [
            feature
            for feature in latest_features
            if any(feature in features for features in earlier_features)
        ]
        self._predicates = tuple(
            extractor.build_predicate(feature, str(index))
            for index, feature in enumerate(self._features)
        )
        self._evaluator = get_batch_evaluator(language)
        self._background = Background()
        self._added_scenes: set[Relations] = set()
        head = Predicate("unsafe", ("scene",), frozenset({0}))
        bias = Bias(
            head, self._predicates, max_vars=1 + MAX_OBJECTS, max_body=MAX_GOALS, directed=True
        )
        self._learner = Learner(bias, self._background, noisy=True)
        weighted_indices = positive_indices.tolist() * _POSITIVE_WEIGHT
        self.add_scenes(failure_scenes, weighted_indices, is_positive=True)

    def add_scenes(self, scenes: SceneIndex, indices: list[int], is_positive: bool) -> bool:
        """Add the new ones of the ``scenes`` at ``indices``. Return whether there were any."""
        scene_by_index = {index: scenes.get_scene(index) for index in sorted(set(indices))}
        new_indices = [
            index for index in indices if scene_by_index[index] not in self._added_scenes
        ]
        distinct_indices = np.array(sorted(set(new_indices)), int)
        self._added_scenes.update(scene_by_index.values())
        for feature, predicate in zip(self._features, self._predicates, strict=True):
            with suppress(RuleshieldError):  # a definition that raises gives no facts
                proofs = self._evaluator.find_proofs(feature, scenes, distinct_indices)
                facts = proofs.astype(np.int32)
                facts[0] = _encode_scene_ids(facts[0], is_positive)
                self._background.add_encoded(predicate.key, facts)
        scene_ids = _encode_scene_ids(np.array([new_indices], np.int32), is_positive)
        self._learner.examples.add_encoded(scene_ids, np.full(len(new_indices), is_positive))
        return bool(new_indices)

    def learn_bodies(self, max_candidates: int) -> list[Goals]:
        clauses = self._learner.learn(max_candidates).clauses
        return [self._decode_clause(clause) for clause in clauses]

    def _decode_clause(self, clause: Clause) -> Goals:
        """Replace the predicates of ``clause`` with features, and name the objects O, P and Q."""
        renaming: dict[Term, Var] = {}
        unused_variables = map(Var, _OBJECT_VARIABLE_NAMES)
        body = []
        for literal in clause.body:
            _scene, *object_variables = literal.args
            for variable in object_variables:
                if variable not in renaming:
                    renaming[variable] = next(unused_variables)
            renamed = map(renaming.__getitem__, object_variables)
            feature = self._features[int(literal.name)]
            args = (next(renamed) if isinstance(arg, Var) else arg for arg in feature.args)
            body.append(Struct(feature.name, tuple(args)))
        return tuple(body)


def _encode_scene_ids(indices: np.ndarray, is_positive: bool) -> np.ndarray:
    """Map the two index spaces to distinct ids: even for safe scenes, odd for failures."""
    return 2 * indices + is_positive
