"""``define``: build a domain from any Gymnasium environment with discrete actions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from inspect import signature
from typing import Any, Literal

import gymnasium as gym

from ruleshield.config import flatten_mapping
from ruleshield.envs.domain import NO_NOVELTY, Domain
from ruleshield.envs.failure_ambiguity import check_failure_test, infer_goal_test
from ruleshield.envs.failure_criteria import (
    OutcomePredicate,
    SurvivalGoal,
    classify_outcome,
    reached_goal,
)
from ruleshield.envs.observation_adapters import (
    Detector,
    check_flattenable,
    detect_nothing,
    run_detector,
    run_encoder,
)
from ruleshield.envs.sampling import RolloutSample, sample_rollout, sample_validation_steps
from ruleshield.errors import RuleshieldError
from ruleshield.perception.vector import (
    BIN_NAMES,
    MAX_STATE_VARIABLES,
    detect_state_variables,
    fit_bin_edges,
    get_state_variable_names,
)
from ruleshield.scene.vocabulary import BinEdges, Vocabulary

#: The names of the state variables, or ``{variable: {bin: upper edge}}``.
StateVariableSpec = Sequence[str] | Mapping[str, Mapping[str, float]]

DEFAULT_BANDS = {"contact": 0.0, "adjacent": 1.0, "near": 2.0, "far": 4.0}

# Both settings identify a state by Scene.x and Scene.y, which few custom detectors report.
_DEFAULT_TUNING = {"exploration.directed": False, "detection.surprise": False}
# With continuous dynamics, the last action alone can seldom prevent a failure.
_CONTINUOUS_STATE_TUNING = {"shield.lead": 2}


def define(
    env: str | Callable[[], gym.Env],
    *,
    failed: OutcomePredicate | None = None,
    succeeded: OutcomePredicate | Literal["survive"] | None = None,
    detect: Detector | None = None,
    classes: Sequence[str] = (),
    bands: Mapping[str, float] = DEFAULT_BANDS,
    cones: int = 16,
    horizon: float = 1.0,
    unit: str = "cell",
    measures: StateVariableSpec = (),
    actions: Sequence[str] = (),
    encode: Callable[[Any], Any] | None = None,
    novelties: Mapping[str, Callable[[int], gym.Env]] = {},
    simulated: bool | None = None,
    random: bool = True,
    stop: str | None = None,
    tuning: Mapping[str, Any] = {},
) -> Domain:
    """Build a domain. docs/own.md describes the defaults in full.

    If ``failed`` or the bins of ``measures`` are omitted, they are inferred from a seeded random
    rollout, which requires a simulated domain.

    Args:
        env: A Gymnasium id, or a function that creates the environment.
        failed: Returns whether a step failed, given ``(reward, terminated, info)``.
        succeeded: The same for the goal, or "survive" if the goal is to reach the time limit.
        detect: Converts an observation to ``Object``s or to a ``Scene``, relative to the agent.
            By default each number in the observation is a state variable.
        classes: The object classes that ``detect`` reports.
        bands: The upper edge of each named distance band, in ``unit``. The last edge also bounds
            the field of view.
        cones: The number of directions that rules distinguish.
        horizon: The lookahead for an object's closest approach, in the time unit of velocities.
        unit: The name of the length unit.
        measures: The bins of each value in ``Scene.own``. Without ``detect``, those of each number
            in the observation, for which names alone suffice.
        actions: The action names. The default is ``action_0``, ``action_1`` and so on.
        encode: Converts an observation to the policy input. The default flattens it.
        novelties: For each novelty, a function from a level number to an environment.
        simulated: Whether failures are harmless and a seed reproduces an episode. The default is
            true only for a Gymnasium id that is not registered as nondeterministic.
        random: Whether episodes differ, so that an evaluation needs several.
        stop: The action to take outside simulation when all actions are forbidden.
        tuning: Default settings for this domain, nested or with dotted keys.

    Raises:
        RuleshieldError: An argument is invalid, or the default failure test is ambiguous.
    """
    if simulated is None:
        simulated = env in gym.registry and not gym.spec(str(env)).nondeterministic
    make_base_env = partial(_make_registered_env, env) if isinstance(env, str) else env
    name, space, action_count = _inspect_env(make_base_env)
    default_actions = [f"action_{index}" for index in range(action_count)]
    actions = _resolve_names("actions", actions, default_actions)
    if stop is not None and stop not in actions:
        raise RuleshieldError(f"stop must be one of the actions {list(actions)}, got {stop!r}")
    if not (isinstance(novelties, Mapping) and all(map(callable, novelties.values()))):
        raise RuleshieldError(
            "novelties must map names to functions, as in {'windy': lambda level: gym.make(...)}, "
            f"got {novelties!r}"
        )
    band_edges = _parse_bin_edges("bands", bands)
    field_radius = max([1.0, *dict(band_edges).values()])
    field = field_radius, field_radius
    if not encode:
        check_flattenable(name, space)
        encode = partial(gym.spaces.flatten, space)
    domain = Domain(
        name=name,
        make=partial(_make_level_env, make_base_env, novelties),
        detect=partial(run_detector, detect) if detect else detect_nothing,
        encode=partial(run_encoder, encode),
        classify_outcome=lambda reward, terminated, info: (False, False),  # replaced below
        vocabulary=Vocabulary(actions, (), band_edges, field, cones, horizon, unit),
        novelties=tuple(novelties),
        simulated=simulated,
        random=random,
        stop=None if stop is None else actions.index(stop),
        tuning={**_DEFAULT_TUNING, **flatten_mapping(dict(tuning))},
    )
    get_sample = cache(partial(sample_rollout, domain))  # runs only if a default needs it
    if detect:
        domain = _add_detector_vocabulary(domain, classes, measures)
    else:
        domain = _add_state_variables(domain, space, measures, get_sample)
    return _add_outcome_tests(domain, failed, succeeded, get_sample)


def _add_detector_vocabulary(
    domain: Domain, classes: Sequence[str], measures: StateVariableSpec
) -> Domain:
    if isinstance(classes, str) or not (classes or measures):
        raise RuleshieldError(
            "classes must list the object classes that detect reports, as in ['car', 'wall'], "
            f"got {classes!r}"
        )
    if measures and not isinstance(measures, Mapping):
        raise RuleshieldError(
            "with detect, measures must include bins, as in {'speed': {'slow': 1, 'fast': 2}}, "
            f"got {measures!r}"
        )
    state_bins = _parse_state_variables(measures) if isinstance(measures, Mapping) else ()
    vocabulary = replace(domain.vocabulary, classes=tuple(classes), own=state_bins)
    return replace(domain, vocabulary=vocabulary)


def _add_state_variables(
    domain: Domain,
    space: gym.Space,
    measures: StateVariableSpec,
    get_sample: Callable[[], RolloutSample],
) -> Domain:
    """Make each number in ``space`` a state variable, unless there are too many, as in an image."""
    check_flattenable(domain.name, space)
    default_names = get_state_variable_names(space)
    if len(default_names) > MAX_STATE_VARIABLES:
        if measures:
            raise RuleshieldError(
                f"measures without detect supports at most {MAX_STATE_VARIABLES} numbers, but the "
                f"observation has {len(default_names)}"
            )
        return domain
    names = _resolve_names("measures", measures, default_names)
    if isinstance(measures, Mapping):
        bins = [edges for _, edges in _parse_state_variables(measures)]
    else:
        bins = fit_bin_edges(space, get_sample().observations)
    is_continuous = any(tuple(dict(edges)) == BIN_NAMES for edges in bins)
    return replace(
        domain,
        detect=partial(detect_state_variables, space),
        vocabulary=replace(domain.vocabulary, own=tuple(zip(names, bins, strict=True))),
        tuning={**(_CONTINUOUS_STATE_TUNING if is_continuous else {}), **domain.tuning},
    )


def _add_outcome_tests(
    domain: Domain,
    failed: OutcomePredicate | None,
    succeeded: OutcomePredicate | Literal["survive"] | None,
    get_sample: Callable[[], RolloutSample],
) -> Domain:
    if failed is None:
        statistics = get_sample().reward_statistics
        steps = sample_validation_steps(domain)
        check_failure_test(domain.name, statistics, steps)
        failed = statistics.is_failure
        if not succeeded:
            succeeded = "survive" if statistics.median > 0 else infer_goal_test(statistics, steps)
    if succeeded == "survive":
        domain = replace(domain, make=partial(_make_survival_env, domain.make))
        succeeded = None
    is_failure = _validate_predicate("failed", failed)
    is_goal = _validate_predicate("succeeded", succeeded or reached_goal)
    return replace(domain, classify_outcome=partial(classify_outcome, is_failure, is_goal))


def _inspect_env(make_env: Callable[[], gym.Env]) -> tuple[str, gym.Space, int]:
    """Create the environment once, and return its name, observation space and action count."""
    if not callable(make_env):
        raise RuleshieldError(
            "env must be a Gymnasium id or a function that creates the environment, "
            f"got {make_env!r}"
        )
    env = make_env()
    if not isinstance(env, gym.Env):
        raise RuleshieldError(f"env() must return a gymnasium.Env, got {type(env).__name__}")
    env.close()
    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    action_space = env.action_space
    if not isinstance(action_space, gym.spaces.Discrete) or action_space.start != 0:
        kind = "continuous actions" if isinstance(action_space, gym.spaces.Box) else "actions"
        raise RuleshieldError(
            f"{name} has {kind} {action_space}; ruleshield needs Discrete(n), since a rule forbids "
            "an action by name. Discretise them with a gymnasium.ActionWrapper"
        )
    return name, env.observation_space, int(action_space.n)


def _make_registered_env(env_id: str) -> gym.Env:
    """Create ``env_id``, with RGB rendering if it supports that."""
    try:
        with gym.make(env_id, disable_env_checker=True) as env:
            can_render = "rgb_array" in env.metadata.get("render_modes", ())
        options: Any = {"render_mode": "rgb_array"} if can_render else {}
        return gym.make(env_id, disable_env_checker=True, **options)
    except (gym.error.Error, ImportError) as error:
        raise RuleshieldError(f"gymnasium.make({env_id!r}) failed: {error}") from None


def _make_level_env(
    make_base_env: Callable[[], gym.Env],
    novelties: Mapping[str, Callable[[int], gym.Env]],
    novelty: str = NO_NOVELTY,
    level: int = 0,
) -> gym.Env:
    return make_base_env() if novelty == NO_NOVELTY else novelties[novelty](level)


def _make_survival_env(make_env: Callable[..., gym.Env], *arguments: Any) -> gym.Env:
    return SurvivalGoal(make_env(*arguments))


def _validate_predicate(parameter: str, predicate: Any) -> OutcomePredicate:
    try:
        signature(predicate).bind(0.0, False, {})
    except TypeError:
        raise RuleshieldError(
            f"{parameter} must be a function of (reward, terminated, info), got {predicate!r}"
        ) from None
    return predicate


def _resolve_names(parameter: str, names: Iterable[str], defaults: list[str]) -> tuple[str, ...]:
    """Return ``names``, which must be as many as ``defaults``, or ``defaults`` if it is empty."""
    names = tuple(names or defaults)
    if not len(names) == len(set(names)) == len(defaults):
        raise RuleshieldError(
            f"{parameter} must have {len(defaults)} distinct names, got {list(names)}"
        )
    return names


def _parse_state_variables(
    measures: Mapping[str, Mapping[str, float]],
) -> tuple[tuple[str, BinEdges], ...]:
    return tuple(
        (name, _parse_bin_edges(f"measures[{name!r}]", edges)) for name, edges in measures.items()
    )


def _parse_bin_edges(parameter: str, edges: Mapping[str, float]) -> BinEdges:
    if not isinstance(edges, Mapping):
        raise RuleshieldError(
            f"{parameter} must map names to upper edges, as in {{'near': 1, 'far': 2}}, "
            f"got {edges!r}"
        )
    return tuple((name, float(edge)) for name, edge in edges.items())
