"""Build the LTN agents."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ruleshield.agents.dqn.learner import QLearner
from ruleshield.agents.ltn.agent import LtnAgent
from ruleshield.agents.ltn.encoders import ConcatEncoder, EgocentricEncoder
from ruleshield.agents.ltn.formulas import AVOID
from ruleshield.agents.ltn.grid import Grid
from ruleshield.agents.rdq.agent import RDQAgent
from ruleshield.envs.domain import Domain
from ruleshield.envs.perception_env import Level
from ruleshield.errors import RuleshieldError
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield, InduceFunction
from ruleshield.rule_learning.online_learner import Example
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.training.run_config import RunConfig


def build_ltn_agent(
    config: RunConfig,
    domain: Domain,
    adaptive_shield: AdaptiveShield,
    sample_observation: np.ndarray,
) -> LtnAgent:
    """Return an untrained LTN agent that has the base level's axioms.

    Args:
        config: The run's settings.
        domain: The domain to train in. It must have a detector.
        adaptive_shield: The shield, which is restricted to the class ``avoid`` if there are facts.
        sample_observation: Any observation, for its shape and dtype.
    """
    grid = build_grid(domain)
    _check_axiom_settings(config, domain)
    encoder = _build_encoder(config, grid, sample_observation)
    action_count = len(domain.vocabulary.actions)
    network = encoder.build_network(config.learner.hidden, action_count, config.seed)
    learner = QLearner(network, encoder.sample_input, config.learner, config.seed)
    if config.priors.has_facts:
        adaptive_shield = _build_avoid_shield(adaptive_shield, domain)
    rdq_agent = RDQAgent(learner, adaptive_shield, config, config.seed)

    def get_axioms(novelty: str, level_number: int) -> str:
        return get_level_axioms(domain, Level(novelty, level_number))

    return LtnAgent(rdq_agent, config.priors, encoder, grid, get_axioms, domain.simulated)


def build_grid(domain: Domain) -> Grid:
    """Return the board in the metadata of ``domain``'s environment, or else an egocentric grid."""
    if not domain.vocabulary.classes:
        raise RuleshieldError(f"{domain.name} has no detector, so it has no objects to map")
    metadata = _read_metadata(domain, Level())
    board = metadata.get("board")
    if board is None:
        grid = Grid.from_vocabulary(domain.vocabulary)
    else:
        grid = Grid(domain.vocabulary.classes, board[0], board[1], is_board=True)
    return replace(grid, one_per_cell=bool(metadata.get("one_per_cell")))


def get_level_axioms(domain: Domain, level: Level) -> str:
    """Return the axioms in the metadata of ``domain``'s environment for ``level``, or ""."""
    return _read_metadata(domain, level).get("axioms", "")


def _read_metadata(domain: Domain, level: Level) -> dict[str, Any]:
    with domain.make(*level) as env:
        metadata = env.metadata
    return dict(metadata)


def _check_axiom_settings(config: RunConfig, domain: Domain) -> None:
    priors = config.priors
    domain_axioms = get_level_axioms(domain, Level())
    if priors.has_facts and not (domain_axioms or priors.axioms or priors.induce):
        raise RuleshieldError(
            f"{domain.name} has no axioms of its own. Set priors.axioms to a file, or use "
            "agent=ltn-learned to induce them"
        )
    if not priors.has_facts and (priors.axioms or priors.induce or priors.more_maps):
        raise RuleshieldError(
            f"agent={config.agent} with priors.input={priors.input} has no use for axioms; unset "
            "priors.axioms, priors.induce and priors.more_maps"
        )


def _build_encoder(
    config: RunConfig, grid: Grid, sample_observation: np.ndarray
) -> ConcatEncoder | EgocentricEncoder:
    type_count = len(grid.types) - 1  # the empty cell has no map
    fact_count = len(config.priors.map_predicates)
    if config.priors.input == "facts-only":
        return EgocentricEncoder(sample_observation, fact_count, grid)
    map_counts = {"none": 0, "types": type_count, "facts": type_count + fact_count}
    return ConcatEncoder(sample_observation, map_counts[config.priors.input], grid)


def _build_avoid_shield(adaptive_shield: AdaptiveShield, domain: Domain) -> AdaptiveShield:
    """Return a shield whose rules name only the class ``avoid``, and so outlast the axioms."""
    vocabulary = adaptive_shield.rules.language.vocabulary
    language = RuleLanguage(replace(vocabulary, classes=(*vocabulary.classes, AVOID)))
    induce = partial(_induce_from_avoid_objects, adaptive_shield.induce)
    return AdaptiveShield(
        RuleSet(language), adaptive_shield.settings, induce, domain.simulated, domain.stop
    )


def _induce_from_avoid_objects(
    induce: InduceFunction, rules: RuleSet, examples: Sequence[Example], reset: bool
) -> RuleSet:
    filtered_examples = []
    for example in examples:
        objects = tuple(obj for obj in example.relations.objects if obj[0] == AVOID)
        relations = example.relations._replace(objects=objects)
        filtered_examples.append(example._replace(relations=relations))
    return induce(rules, filtered_examples, reset)
