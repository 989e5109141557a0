"""The plan of a novelty study: pretrain each agent, then run it on each level of each novelty."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from ruleshield.config import apply_overrides
from ruleshield.envs.perception_env import Level
from ruleshield.envs.registry import read_domain_source
from ruleshield.studies.inputs import NOVELTY_DESIGN, StudyInputs, record_read_files
from ruleshield.studies.jobs import Job, JobResults
from ruleshield.studies.plan import StudyPlan
from ruleshield.studies.protocols.novelty.trials import (
    TrialSpec,
    pretrain_agent,
    run_from_scratch,
    run_level,
)
from ruleshield.studies.results import StudyReport
from ruleshield.studies.spec import LEVELS_PER_SEED, StudyCondition, StudySettings, build_study_spec

logger = logging.getLogger(__name__)

# Job ranks, lowest first. Early samples of every kind of job improve the time estimate.
_PRETRAINING, _FIRST_LEVEL, _LATER_LEVEL = range(3)


def plan_study(
    name: str, study_overrides: Mapping[str, Any], run_overrides: Mapping[str, Any]
) -> StudyPlan:
    """Plan the study of the domain or YAML file ``name``. Its report covers all stored results."""
    with record_read_files() as read_paths:
        settings, conditions = build_study_spec(name, study_overrides, run_overrides)
    sources = {each.domain: read_domain_source(each.config.domain) for each in conditions}
    ranked_jobs: list[tuple[int, Job]] = []
    for condition in conditions:
        ranked_jobs += _iter_ranked_jobs(condition, sources[condition.domain], settings)
    has_novelties = any(condition.novelties for condition in conditions)
    return StudyPlan(
        settings=settings,
        jobs=[job for _, job in sorted(ranked_jobs, key=itemgetter(0))],
        build_report=partial(_report_results, conditions),
        configs={condition.name: condition.config for condition in conditions},
        inputs=StudyInputs(
            design=NOVELTY_DESIGN,
            episodes=settings.episodes if has_novelties else None,
            read_paths=read_paths - {Path(name).expanduser().resolve()},
        ),
        domain_sources=sources,
    )


def _iter_ranked_jobs(
    condition: StudyCondition, domain_source: str, settings: StudySettings
) -> Iterator[tuple[int, Job]]:
    for seed in settings.seeds:
        config = apply_overrides(condition.config, {"seed": seed})
        spec = TrialSpec(condition.domain, condition.agent, config, domain_source)
        pretraining = Job(f"{condition.name}.seed-{seed}", pretrain_agent, (spec,))
        if condition.novelties:
            yield _PRETRAINING, pretraining
        first_number = seed * LEVELS_PER_SEED
        for number in range(first_number, first_number + condition.level_count):
            rank = _FIRST_LEVEL if number == first_number else _LATER_LEVEL
            if not condition.novelties:
                yield rank, Job(f"{condition.name}.{number}", run_from_scratch, (spec, number))
            for novelty in condition.novelties:
                name = f"{condition.name}.{novelty}.{number}"
                arguments = spec, Level(novelty, number), settings.episodes
                yield rank, Job(name, run_level, arguments, dependency=pretraining.name)


def _report_results(
    conditions: Sequence[StudyCondition], job_results: JobResults
) -> StudyReport | None:
    for name, result in job_results.results.items():
        if result.get("mastered") is False:
            logger.warning(f"{name} did not solve the base level in {result['steps']:,} steps")
    trials = [result for result in job_results.stored_results if "row" in result]
    if not trials:
        return None
    from ruleshield.studies.protocols.novelty.report import build_report

    return build_report(trials, conditions, job_results.errors)
