"""The plan of ``ruleshield study mario``: train on level 1-1, then transfer to each other level."""

from collections.abc import Iterator, Mapping
from typing import Any

from ruleshield.config import apply_overrides
from ruleshield.errors import RuleshieldError
from ruleshield.studies.inputs import StudyInputs
from ruleshield.studies.jobs import Job, JobResults
from ruleshield.studies.plan import StudyPlan
from ruleshield.studies.protocols.mario.trials import BASE_LEVEL, MarioTrial, train_segment
from ruleshield.studies.results import StudyReport
from ruleshield.studies.spec import StudySettings
from ruleshield.training.run_config import build_run_config

DEFAULT_SETTINGS = StudySettings(
    agents=("rdq", "dqn", "rdq-paper", "ppo"), novelties=("1-2", "1-3", "1-4"), levels=3
)
DEFAULT_TRANSFER_STEPS = 200_000  # the limit on each level after 1-1
SEGMENT_STEPS = 20_000  # the length of one job, and so the most that an interruption loses


def plan_study(
    name: str, study_overrides: Mapping[str, Any], run_overrides: Mapping[str, Any]
) -> StudyPlan:
    """Plan each agent on ``levels`` consecutive seeds. The report covers all stored results."""
    settings = apply_overrides(DEFAULT_SETTINGS, study_overrides)
    if not settings.agents:
        raise RuleshieldError("a study needs at least one agent")
    values = {"steps": DEFAULT_TRANSFER_STEPS, **run_overrides, "domain": name}
    for novelty in settings.novelties:
        build_run_config({**values, "novelty": novelty})  # validates the novelty
    configs = {agent: build_run_config({**values, "agent": agent}) for agent in settings.agents}
    jobs: list[Job] = []
    for seed in settings.list_run_seeds(configs[settings.agents[0]].seed):
        for novelty in dict.fromkeys(("", *settings.novelties)):
            for config in configs.values():
                trial = MarioTrial(apply_overrides(config, {"seed": seed}), novelty)
                jobs += iter_trial_jobs(trial)
    return StudyPlan(settings, jobs, _report_results, configs, StudyInputs(name))


def iter_trial_jobs(trial: MarioTrial) -> Iterator[Job]:
    """Yield a chain of jobs for ``trial``, each of which consumes the state of its predecessor.

    The chain of a transfer level starts from the final state of 1-1, and leaves that in place.
    """
    base_trial = MarioTrial(trial.config)
    dependency = _format_job_name(base_trial, base_trial.max_steps) if trial.novelty else ""
    end_steps = [*range(SEGMENT_STEPS, trial.max_steps, SEGMENT_STEPS), trial.max_steps]
    for index, end_step in enumerate(end_steps):
        name = _format_job_name(trial, end_step)
        yield Job(name, train_segment, (trial, end_step), dependency, consumes_state=index > 0)
        dependency = name


def _format_job_name(trial: MarioTrial, end_step: int) -> str:
    return f"{trial.config.agent}.{trial.config.seed}.{trial.novelty or BASE_LEVEL}.{end_step}"


def _report_results(job_results: JobResults) -> StudyReport | None:
    segments = [result for result in job_results.stored_results if result]
    if not segments:
        return None
    from ruleshield.studies.protocols.mario.report import build_report

    return build_report(segments)
