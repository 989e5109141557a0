"""The plan of ``ruleshield study nao``: the conditions of the ADC paper, and the default agent."""

from collections.abc import Mapping
from typing import Any

from ruleshield.agents.settings import AGENTS
from ruleshield.config import apply_overrides
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.studies.inputs import StudyInputs
from ruleshield.studies.jobs import Job, JobResults
from ruleshield.studies.plan import StudyPlan
from ruleshield.studies.protocols.nao.trials import NO_CONCEPTS_CONDITION, run_trial
from ruleshield.studies.results import StudyReport
from ruleshield.studies.spec import StudySettings
from ruleshield.training.run_config import RunConfig, build_run_config

_PREDEFINED_STATES = {"adc.states": "given"}
_EXTRINSIC_REWARD = {"adc.wundt.enabled": False}
#: Overrides of ``adc-paper``. The tuned values were the best of nine sets, on seeds 0 to 7.
PAPER_CONDITIONS: dict[str, dict[str, Any]] = {
    "ps-extrinsic": {**_PREDEFINED_STATES, **_EXTRINSIC_REWARD},
    "ps-intrinsic": _PREDEFINED_STATES,
    "adc-extrinsic": _EXTRINSIC_REWARD,
    "adc-paper": {},
    "adc-paper-tuned": {"adc.alpha": 0.3, "adc.epsilon": 0.8, "adc.trace": 0.0},
}
DEFAULT_SETTINGS = StudySettings(
    agents=(*PAPER_CONDITIONS, NO_CONCEPTS_CONDITION, "adc"), levels=10
)


def plan_study(
    name: str, study_overrides: Mapping[str, Any], run_overrides: Mapping[str, Any]
) -> StudyPlan:
    """Plan each condition on ``levels`` consecutive seeds. The report covers only those."""
    settings = apply_overrides(DEFAULT_SETTINGS, study_overrides)
    if settings.novelties or not settings.agents:
        raise RuleshieldError("the nao study needs at least one agent, and takes no novelties")
    values = {**run_overrides, "domain": name}
    configs = {condition: _build_config(condition, values) for condition in settings.agents}
    jobs = [
        Job(f"{condition}.{seed}", run_trial, (condition, apply_overrides(config, {"seed": seed})))
        for condition, config in configs.items()
        for seed in settings.list_run_seeds(config.seed)
    ]
    return StudyPlan(settings, jobs, _report_results, configs, StudyInputs(name))


def _build_config(condition: str, overrides: Mapping[str, Any]) -> RunConfig:
    if condition == NO_CONCEPTS_CONDITION:
        return build_run_config({**overrides, **_PREDEFINED_STATES, "agent": "adc"})
    if condition in PAPER_CONDITIONS:
        return build_run_config({**overrides, **PAPER_CONDITIONS[condition], "agent": "adc-paper"})
    if condition in AGENTS:
        return build_run_config({**overrides, "agent": condition})
    valid_names = dict.fromkeys((*PAPER_CONDITIONS, *AGENTS))
    raise RuleshieldError(format_unknown_name_error("agent", condition, valid_names))


def _report_results(job_results: JobResults) -> StudyReport | None:
    rows = [row for trial_rows in job_results.results.values() for row in trial_rows]
    if not rows:
        return None
    from ruleshield.studies.protocols.nao.report import build_report

    return build_report(rows)
