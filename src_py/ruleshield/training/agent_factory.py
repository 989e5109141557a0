"""Build an agent from a run's settings. Each agent's slow imports occur only when it is built."""

from functools import partial

from ruleshield.agents.adc.agent import AdcAgent
from ruleshield.agents.adc.discovery import DiscoverFunction, discover_concepts
from ruleshield.agents.base import Agent
from ruleshield.agents.ltn.settings import LTN_AGENTS
from ruleshield.agents.settings import ADC_AGENTS
from ruleshield.envs.domain import Domain
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv, PerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.extras import import_optional
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield, InduceFunction
from ruleshield.rule_learning.online_learner import OnlineRuleLearner
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.training.callbacks.base import RunCallback
from ruleshield.training.callbacks.concepts import ConceptCallback
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import Trainer


def build_agent(
    config: RunConfig,
    domain: Domain,
    env: PerceptionEnv,
    induce: InduceFunction | None = None,
    discover: DiscoverFunction | None = None,
) -> Agent:
    """Return an untrained agent of the kind ``config.agent``.

    Args:
        config: The run's settings.
        domain: The domain to train in.
        env: Reset once, for the shape of the observations, if the agent has a network.
        induce: Induces rules. By default this runs in the current process.
        discover: Discovers ADC's concepts. By default this runs in the current process.
    """
    vocabulary = config.shield.restrict_vocabulary(domain.vocabulary)
    empty_rules = RuleSet(RuleLanguage(vocabulary))
    induce = induce or OnlineRuleLearner(config.induction).learn
    adaptive_shield = AdaptiveShield(
        empty_rules, config.shield, induce, domain.simulated, domain.stop
    )
    if config.agent in ADC_AGENTS:
        discover = discover or partial(discover_concepts, settings=config.adc.discovery)
        return AdcAgent(adaptive_shield, discover, config.adc, config.seed)

    if config.agent in LTN_AGENTS:
        import_optional("ltn", f"agent={config.agent}")
        from ruleshield.training.ltn_agent_factory import build_ltn_agent

        sample_observation = env.reset(Level(), seed=0).features
        return build_ltn_agent(config, domain, adaptive_shield, sample_observation)

    from ruleshield.training.network_agent_factory import build_network_agent  # imports numba

    sample_observation = env.reset(Level(), seed=0).features
    return build_network_agent(config, adaptive_shield, sample_observation)


def build_local_trainer(config: RunConfig, domain: Domain | None = None) -> Trainer:
    """Return a trainer for an untrained agent. It runs in this process and writes no files.

    Args:
        config: The run's settings.
        domain: Replaces the domain that ``config`` names.
    """
    domain = domain or find_domain(config.domain, config.env)
    env = LocalPerceptionEnv(domain)
    return Trainer(build_agent(config, domain, env), env, config.seed, domain.random)


def get_callback_class(config: RunConfig) -> type[RunCallback]:
    """Return the class of the run callback for ``config.agent``."""
    if config.agent in LTN_AGENTS:
        import_optional("ltn", f"agent={config.agent}")
        from ruleshield.training.callbacks.ltn import AxiomFileCallback, FinalRewardCallback

        return AxiomFileCallback if config.priors.has_facts else FinalRewardCallback
    return ConceptCallback if config.agent in ADC_AGENTS else RunCallback
