"""The plans of ``ltn-colours`` and ``ltn-scenarios``, the two experiments of the LTN paper."""

from collections.abc import Mapping
from functools import partial
from itertools import cycle, islice
from typing import Any

from ruleshield.agents.ltn.settings import LTN_AGENTS
from ruleshield.config import apply_overrides
from ruleshield.envs.collect.domain import COLOURS, SCENARIOS
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.extras import import_optional
from ruleshield.studies.inputs import StudyInputs
from ruleshield.studies.jobs import Job, JobResults
from ruleshield.studies.plan import StudyPlan
from ruleshield.studies.results import StudyReport
from ruleshield.studies.spec import StudySettings
from ruleshield.training.run_config import RunConfig, build_run_config

CHANGE_COUNT = 8
RESET_SUFFIX = "-reset"  # marks a condition that resets epsilon at each change
#: The novelties that each study cycles through, starting with the base level.
NOVELTY_CYCLES = {"ltn-colours": list(COLOURS), "ltn-scenarios": list(SCENARIOS)}
CONDITIONS = (*LTN_AGENTS, "ltn-none-reset", "ltn-types-reset", "ltn-facts-reset")
DEFAULT_SETTINGS = StudySettings(agents=CONDITIONS, levels=5)
DEFAULT_PHASE_STEPS = {"base_steps": 6000, "steps": 4000}  # the first phase, and each later one

#: The job of the first phase and that of the later phases, by condition and seed.
TrialJobs = dict[tuple[str, int], tuple[Job, Job]]


def plan_study(
    name: str, study_overrides: Mapping[str, Any], run_overrides: Mapping[str, Any]
) -> StudyPlan:
    """Plan each condition on ``levels`` consecutive seeds. The report covers only those."""
    settings = apply_overrides(DEFAULT_SETTINGS, study_overrides)
    if settings.novelties or not settings.agents or not settings.episodes:
        raise RuleshieldError(f"{name} needs an agent and episodes > 0, and takes no novelties")
    novelties = list(islice(cycle(NOVELTY_CYCLES[name]), 1, CHANGE_COUNT + 1))
    values = {**run_overrides, "novelty": novelties[0]}
    configs = {condition: _build_config(condition, values) for condition in settings.agents}

    trial_jobs: TrialJobs = {}
    for seed in settings.list_run_seeds(configs[settings.agents[0]].seed):
        for condition, config in configs.items():
            seeded_config = apply_overrides(config, {"seed": seed})
            jobs = _build_trial_jobs(condition, seeded_config, novelties, settings.episodes)
            trial_jobs[condition, seed] = jobs
    unique_jobs = {job.name: job for jobs in trial_jobs.values() for job in jobs}

    agents = {config.agent for config in configs.values()}
    return StudyPlan(
        settings=settings,
        jobs=list(unique_jobs.values()),
        build_report=partial(_report_results, name, trial_jobs),
        configs=configs,
        inputs=StudyInputs(name, settings.episodes),
        related_configs={
            condition: _build_config(condition, values)
            for condition in CONDITIONS
            if condition.removesuffix(RESET_SUFFIX) in agents
        },
    )


def _build_config(condition: str, overrides: Mapping[str, Any]) -> RunConfig:
    if condition not in CONDITIONS:
        raise RuleshieldError(format_unknown_name_error("agent", condition, CONDITIONS))
    agent = condition.removesuffix(RESET_SUFFIX)
    values = {**DEFAULT_PHASE_STEPS, **overrides, "domain": "collect", "agent": agent}
    if condition.endswith(RESET_SUFFIX):
        values["priors.reset_epsilon"] = True
    return build_run_config(values)


def _build_trial_jobs(
    condition: str, config: RunConfig, novelties: list[str], evaluation_episodes: int
) -> tuple[Job, Job]:
    """The first phase is named by the agent, so a condition shares it with its reset variant."""
    import_optional("ltn", f"agent={config.agent}")
    from ruleshield.studies.protocols.ltn.trials import run_first_phase, run_later_phases

    first_name = f"{config.agent}.{config.seed}.first"
    later_arguments = config, novelties, evaluation_episodes
    return (
        Job(first_name, run_first_phase, (config, evaluation_episodes)),
        Job(f"{condition}.{config.seed}", run_later_phases, later_arguments, first_name),
    )


def _report_results(
    name: str, trial_jobs: TrialJobs, job_results: JobResults
) -> StudyReport | None:
    results = job_results.results
    phases_by_trial = {
        key: [results[first_job.name], *results[later_job.name]]
        for key, (first_job, later_job) in trial_jobs.items()
        if later_job.name in results
    }
    if not phases_by_trial:
        return None
    from ruleshield.studies.protocols.ltn.report import build_report

    return build_report(name, phases_by_trial)
