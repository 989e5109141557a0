"""Validate a domain with a random rollout, for ``ruleshield check``."""

from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from itertools import islice, pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ruleshield.envs.domain import Domain
from ruleshield.envs.observation_adapters import is_flattenable
from ruleshield.envs.perception_env import DomainSimulator, Level, build_percept
from ruleshield.envs.random_rollout import run_random_rollout
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.perception.vector import MAX_STATE_VARIABLES
from ruleshield.rule_learning.online_learner import Example, OnlineRuleLearner
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.objects import Scene
from ruleshield.scene.percept import Percept
from ruleshield.scene.relations import RelationExtractor
from ruleshield.scene.vocabulary import Vocabulary

_SHORT_ROLLOUT_STEPS = 30  # for each novelty, and for the reproducibility check
_MIN_FAILURES_FOR_RECALL = 10


class _RolloutStep(NamedTuple):
    """An action, or None for a reset, and its result."""

    action: int | None
    percept: Percept


class CheckReport(NamedTuple):
    """The counts of a random rollout, the rules induced from it, and likely mistakes."""

    episode_count: int
    failure_count: int
    goal_count: int
    rules: RuleSet
    warnings: list[str]


def check_domain(domain: Domain, step_count: int) -> CheckReport:
    """Validate ``domain`` on ``step_count`` random steps, and on a few of each novelty.

    Raises:
        RuleshieldError: The domain would crash a run or invalidate its results.
    """
    with closing(DomainSimulator(domain)) as simulator:
        base_spaces = simulator.env.observation_space, simulator.env.action_space
        rollout = _run_checked_rollout(domain, simulator, Level(), step_count)
        if domain.simulated:
            repeated = _run_checked_rollout(domain, simulator, Level(), _SHORT_ROLLOUT_STEPS)
            _check_reproducibility(rollout, repeated)
        for novelty in domain.novelties:
            simulator.reset(Level(novelty), seed=0)
            spaces = simulator.env.observation_space, simulator.env.action_space
            if spaces != base_spaces:
                raise RuleshieldError(
                    f"novelty {novelty} must keep the base level's observation and action spaces "
                    f"{base_spaces}, got {spaces}"
                )
            _run_checked_rollout(domain, simulator, Level(novelty), _SHORT_ROLLOUT_STEPS)

    extract_relations = RelationExtractor(domain.vocabulary)
    examples = [
        Example(extract_relations(previous.scene), action, current.outcome.failed)
        for (_, previous), (action, current) in pairwise(rollout)
        if action is not None
    ]
    rules = _induce_rules(domain.vocabulary, examples)
    scenes = [step.percept.scene for step in rollout]
    outcomes = [step.percept.outcome for step in rollout]
    episode_count = sum(outcome.terminated or outcome.truncated for outcome in outcomes)
    failure_count = sum(outcome.failed for outcome in outcomes)
    goal_count = sum(outcome.succeeded for outcome in outcomes)
    warnings = [
        *_iter_environment_warnings(base_spaces[0], episode_count),
        *_iter_detector_warnings(domain.vocabulary, scenes, examples),
        *_iter_failure_warnings(rules, examples),
    ]
    return CheckReport(episode_count, failure_count, goal_count, rules, warnings)


def _run_checked_rollout(
    domain: Domain, simulator: DomainSimulator, level: Level, step_count: int
) -> list[_RolloutStep]:
    action_count = len(domain.vocabulary.actions)
    if simulator.env.action_space != gym.spaces.Discrete(action_count):
        raise RuleshieldError(
            f"the vocabulary requires the action space Discrete({action_count}), "
            f"got {simulator.env.action_space}"
        )
    rollout: list[_RolloutStep] = []
    steps = islice(run_random_rollout(simulator, level), step_count + 1)  # and the first reset
    for action, observation, outcome in steps:
        space = simulator.env.observation_space
        if observation not in space:
            raise RuleshieldError(f"the observation {observation!r} is not in its space, {space}")
        if not np.isfinite(outcome.reward):
            raise RuleshieldError(f"reward must be finite, got {outcome.reward}")
        percept = deepcopy(build_percept(domain, observation, outcome))
        rollout.append(_RolloutStep(action, percept))
        _check_scene(percept.scene, domain.vocabulary)
        _check_features(percept.features, rollout[0].percept.features.shape)
    return rollout


def _check_scene(scene: Scene, vocabulary: Vocabulary) -> None:
    if len(scene.own) != len(vocabulary.own):
        raise RuleshieldError(
            f"Scene.own has length {len(scene.own)}, but measures has length {len(vocabulary.own)}"
        )
    for obj in scene.objects:
        if vocabulary.resolve_class(obj.kind) not in vocabulary.classes:
            raise RuleshieldError(format_unknown_name_error("class", obj.kind, vocabulary.classes))
        if not _are_finite_numbers(obj[1:]) or min(obj.half_width, obj.half_height) < 0:
            raise RuleshieldError(f"{obj} must have finite numbers and a non-negative size")
    if not _are_finite_numbers((scene.x, scene.y, scene.half_width, scene.half_height, *scene.own)):
        raise RuleshieldError(f"a scene's position, size and `own` must be finite, got {scene}")


def _are_finite_numbers(values: tuple[Any, ...]) -> bool:
    return all(
        isinstance(value, int | float | np.number) and np.isfinite(value) for value in values
    )


def _check_features(features: np.ndarray, expected_shape: tuple[int, ...]) -> None:
    if features.shape != expected_shape:
        raise RuleshieldError(f"encode returned shape {expected_shape}, and then {features.shape}")
    if not np.isfinite(features).all():
        raise RuleshieldError(f"encode returned a value that is not finite: {features}")


def _check_reproducibility(rollout: list[_RolloutStep], repeated: list[_RolloutStep]) -> None:
    for (_, first), (_, second) in zip(rollout, repeated, strict=False):
        if first.outcome != second.outcome or not np.array_equal(first.features, second.features):
            raise RuleshieldError(
                "an episode is not reproducible from its seed, so a run could not be resumed. Draw "
                "from self.np_random after super().reset(seed=seed), or set simulated=False"
            )


def _induce_rules(vocabulary: Vocabulary, examples: list[Example]) -> RuleSet:
    rules = RuleSet(RuleLanguage(vocabulary))
    learner = OnlineRuleLearner()
    learner.record_examples(examples)
    for action in sorted({example.action for example in examples if example.failed}):
        rules = learner.revise_rules(rules, action)
    return rules


def _iter_environment_warnings(space: gym.Space, episode_count: int) -> Iterator[str]:
    if not episode_count:
        yield "no episode ended. If there is no time limit, add gymnasium.wrappers.TimeLimit"
    if not is_flattenable(space):
        yield f"{space} does not flatten to a numeric vector, so it cannot be sent over ROS"


def _iter_detector_warnings(
    vocabulary: Vocabulary, scenes: list[Scene], examples: list[Example]
) -> Iterator[str]:
    if not (vocabulary.classes or vocabulary.own):
        yield (
            f"an observation of more than {MAX_STATE_VARIABLES} numbers is not binned, so rules "
            "require `detect`"
        )
    detected_classes = {obj.kind for scene in scenes for obj in scene.objects}
    if missing_classes := [name for name in vocabulary.classes if name not in detected_classes]:
        yield f"the detector never reported {', '.join(missing_classes)}"
    if not detected_classes:
        return
    distinct_layouts = {frozenset(scene.objects) for scene in scenes if scene.objects}
    objects_at_failures = [example.relations.objects for example in examples if example.failed]
    if len(distinct_layouts) == 1:
        yield "the object positions never changed. Report positions relative to the agent"
    elif objects_at_failures and not any(objects_at_failures):
        yield "no object was in range at any failure. Check that `bands` are in the detector's unit"


def _iter_failure_warnings(rules: RuleSet, examples: list[Example]) -> Iterator[str]:
    shield = Shield(rules)
    failures = [example for example in examples if example.failed]
    covered_count = sum(
        (shield.compute_forbidden_mask(failure.relations) >> failure.action) & 1
        for failure in failures
    )
    if not failures:
        yield "no step failed. If random actions should cause failures, check `failed`"
    elif 2 * len(failures) > len(examples):
        yield f"{len(failures)} of {len(examples)} steps failed; `failed` may be inverted"
    elif len(failures) >= _MIN_FAILURES_FOR_RECALL and 2 * covered_count < len(failures):
        yield (
            f"the rules cover only {covered_count} of {len(failures)} failures. The scene may not "
            "contain their cause"
        )
