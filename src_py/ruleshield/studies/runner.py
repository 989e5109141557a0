"""The study runner, which all protocols share."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ruleshield.studies.directory import prepare_study_directory
from ruleshield.studies.plan import StudyPlan
from ruleshield.studies.protocols import DEFAULT_PROTOCOL, PROTOCOL_BY_STUDY
from ruleshield.studies.results import write_report
from ruleshield.studies.scheduler import run_jobs
from ruleshield.training.run_directory import lock_directory


def run_study(
    name: str,
    study_overrides: Mapping[str, Any],
    run_overrides: Mapping[str, Any],
    output_directory: Path,
) -> None:
    """Run the jobs of a study that have no stored result, and write its tables and report.

    Args:
        name: A key of ``PROTOCOL_BY_STUDY``, a domain, or the path of a study's YAML file.
        study_overrides: Values of ``StudySettings``, by key.
        run_overrides: Values of ``RunConfig`` for every agent, by dotted key.
        output_directory: A new directory, or that of a study to resume or extend.

    Raises:
        RuleshieldError: A setting is invalid, the stored results had different inputs, or a job
            failed. In the last case, the results of the other jobs are written first.
    """
    protocol_name = PROTOCOL_BY_STUDY.get(name, DEFAULT_PROTOCOL)
    protocol = import_module(f"ruleshield.studies.protocols.{protocol_name}.study")
    plan: StudyPlan = protocol.plan_study(name, study_overrides, run_overrides)
    with lock_directory(output_directory):
        prepare_study_directory(output_directory, plan)
        job_results = run_jobs(plan.jobs, output_directory, plan.settings)
        if report := plan.build_report(job_results):
            write_report(output_directory, report)
    job_results.raise_for_errors()
