"""A Gymnasium wrapper that learns rules from failures and shields any agent with them."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from ruleshield.config import apply_overrides
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import write_text
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.rule_learning.online_learner import Example, InductionSettings, OnlineRuleLearner
from ruleshield.rule_learning.settings import AdaptiveShieldSettings
from ruleshield.rules.compatibility import check_vocabulary_compatible
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_file import read_rules
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import format_rule_listing, format_rules
from ruleshield.scene.action_masks import ActionMaskReader
from ruleshield.scene.objects import Scene
from ruleshield.scene.vocabulary import Vocabulary

_RELATION_CACHE_SIZE = 1024  # scenes
_MIN_PENDING_STEPS = 256  # recent steps that stay available for credit assignment

# Comparing equal languages is slow unless they are the same object.
_get_rule_language = lru_cache(maxsize=8)(RuleLanguage)


class ShieldDomain(Protocol):
    """The attributes of ``ruleshield.envs.domain.Domain`` that the wrapper reads."""

    @property
    def name(self) -> str: ...
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def detect(self) -> Callable[[Any], Scene]: ...
    @property
    def classify_outcome(self) -> Callable[[float, bool, dict[str, Any]], tuple[bool, bool]]: ...
    @property
    def simulated(self) -> bool: ...
    @property
    def stop(self) -> int | None: ...
    @property
    def tuning(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class _WrapperSettings:
    """The sections of a domain's tuning that apply to the wrapper."""

    shield: AdaptiveShieldSettings = AdaptiveShieldSettings()
    induction: InductionSettings = InductionSettings()


class Shielding:
    """A rule set that several environments in one process share. Call it to wrap an environment.

    A copy, such as the one in a vector environment's worker, starts with the current rules and
    examples, and then learns independently.

    Args:
        domain: A result of ``find_domain`` or ``define``.
        rules: The path of an initial rule file. Learning never removes its rules.
        learn: Revise the rules after each failure. If False, only enforce them.
    """

    def __init__(self, domain: ShieldDomain, rules: Path | str = "", learn: bool = True) -> None:
        if not hasattr(domain, "vocabulary"):
            raise RuleshieldError(
                f"domain must be a result of find_domain or define, got {domain!r}"
            )
        self.domain = domain
        self.learn = learn
        overrides = {
            key: value
            for key, value in domain.tuning.items()
            if key.startswith(("shield.", "induction."))
        }
        settings = apply_overrides(_WrapperSettings(), overrides)
        vocabulary = settings.shield.restrict_vocabulary(domain.vocabulary)
        initial_rules = read_rules(rules) if rules else RuleSet(_get_rule_language(vocabulary))
        check_vocabulary_compatible(initial_rules.language.vocabulary, domain.vocabulary, rules)
        induce = OnlineRuleLearner(settings.induction).learn
        self.adaptive_shield = AdaptiveShield(
            initial_rules.freeze_rules(), settings.shield, induce, domain.simulated, domain.stop
        )
        # The lambda defers the attribute lookup, because load_state_dict replaces the extractor.
        self.extract_relations = lru_cache(_RELATION_CACHE_SIZE)(
            lambda scene: self.adaptive_shield.extract_relations(scene)
        )

    def __call__(self, env: gym.Env) -> "Shielded":
        return Shielded(env, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shielding, (self.domain, "", self.learn), self.adaptive_shield.state_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.adaptive_shield.load_state_dict(state)


class Shielded(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replaces each forbidden action by a random allowed one, and learns rules from failures.

    An action that the environment's own mask excludes is replaced too, and is never a replacement.
    ``step`` adds two keys to ``info``: ``failed``, and ``shield_action``, the executed action.

    Args:
        env: One environment with ``Discrete`` actions.
        domain: A result of ``find_domain`` or ``define``, or a ``Shielding`` to share its rules.
    """

    def __init__(self, env: gym.Env, domain: ShieldDomain | Shielding) -> None:
        if isinstance(env, gym.vector.VectorEnv):
            raise RuleshieldError(
                "env is a vector environment; wrap each of its environments with "
                "wrappers=[Shielding(domain)]"
            )
        gym.utils.RecordConstructorArgs.__init__(self, domain=domain, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self._shielding = domain if isinstance(domain, Shielding) else Shielding(domain)
        self._domain = self._shielding.domain
        action_count = len(self._domain.vocabulary.actions)
        if env.action_space != gym.spaces.Discrete(action_count):
            raise RuleshieldError(
                f"env.action_space is {env.action_space}, but {self._domain.name} requires "
                f"Discrete({action_count})"
            )
        self._actions = range(action_count)
        self._rng = random.Random()
        self._mask_reader = ActionMaskReader(env)
        self._observation_and_info: tuple[Any, Any] = None, None
        self._relations: Any = None
        self._failure_unavoidable = False
        self._pending_steps: list[tuple[Example, bool]] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environment. ``seed`` also seeds the choice of replacement actions."""
        if seed is not None:
            self._rng.seed(int(seed))
        observation, info = self.env.reset(seed=seed, options=options)
        self._submit_steps(len(self._pending_steps))
        self._update_relations(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Execute ``action``, or a random allowed action if it is forbidden."""
        action = int(action)
        if action not in self._actions:
            raise RuleshieldError(f"action {action} is not in {self.action_space}")
        allowed_actions = self._get_allowed_actions()
        if action not in allowed_actions:
            action = self._rng.choice(allowed_actions)

        observation, reward, terminated, truncated, info = self.env.step(action)
        failed = bool(self._domain.classify_outcome(float(reward), terminated, info)[0])
        if self._shielding.learn:
            example = Example(self._relations, action, failed)
            self._pending_steps.append((example, self._failure_unavoidable))
            if failed:
                self._submit_steps(len(self._pending_steps))
            elif len(self._pending_steps) == 2 * _MIN_PENDING_STEPS:
                self._submit_steps(_MIN_PENDING_STEPS)
        self._update_relations(observation, info)
        info = {**info, "failed": failed, "shield_action": action}
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return a boolean array that is True for each allowed action. At least one is allowed."""
        mask = np.zeros(len(self._actions), bool)
        mask[list(self._get_allowed_actions())] = True
        return mask

    def rules(self) -> str:
        """Return the enforced rules, with their evidence, as text."""
        return format_rule_listing(self._shielding.adaptive_shield.rules)

    def save_rules(self, path: Path | str) -> None:
        """Write the enforced rules to the rule file ``path``."""
        write_text(Path(path), format_rules(self._shielding.adaptive_shield.rules))

    def _update_relations(self, observation: Any, info: dict[str, Any]) -> None:
        self._observation_and_info = observation, info
        scene = self._domain.detect(observation)
        self._relations = self._shielding.extract_relations(scene)
        self._failure_unavoidable = scene.helpless

    def _submit_steps(self, step_count: int) -> None:
        """Pass the oldest ``step_count`` pending steps to the shield.

        They go as one contiguous sequence, so that credit assignment never attributes a failure
        to the steps of another environment that shares the shield.
        """
        adaptive_shield = self._shielding.adaptive_shield
        for example, failure_unavoidable in self._pending_steps[:step_count]:
            adaptive_shield.record_step(example, False, failure_unavoidable)
        adaptive_shield.flush_pending_steps()
        del self._pending_steps[:step_count]

    def _get_allowed_actions(self) -> tuple[int, ...]:
        if self._relations is None:
            raise gym.error.ResetNeeded("call reset() before step() or action_masks()")
        adaptive_shield = self._shielding.adaptive_shield
        forbidden_mask = adaptive_shield.shield.compute_forbidden_mask(self._relations)
        illegal_mask = self._mask_reader.read_illegal_actions(*self._observation_and_info)
        return adaptive_shield.get_allowed_actions(self._relations, forbidden_mask, illegal_mask)
