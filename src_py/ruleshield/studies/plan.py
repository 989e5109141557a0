"""The interface between a protocol and the study runner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ruleshield.studies.inputs import StudyInputs
from ruleshield.studies.jobs import Job, JobResults
from ruleshield.studies.results import StudyReport
from ruleshield.studies.spec import StudySettings
from ruleshield.training.run_config import RunConfig


@dataclass(frozen=True)
class StudyPlan:
    """The return value of a protocol's ``plan_study(name, study_overrides, run_overrides)``.

    Attributes:
        settings: The study's settings, including those of the executor.
        jobs: All jobs of the study, in order of priority.
        build_report: Builds the outputs, or returns None if there is no result to report.
        configs: The settings of each condition, by name. Stored results must have had the same.
        inputs: Everything else that stored results depend on.
        related_configs: Conditions that share jobs with ``configs``. They are not run, but any
            that is stored must have these settings.
        domain_sources: The text of each domain's file by domain name; empty for a built-in domain.
    """

    settings: StudySettings
    jobs: Sequence[Job]
    build_report: Callable[[JobResults], StudyReport | None]
    configs: Mapping[str, RunConfig]
    inputs: StudyInputs
    related_configs: Mapping[str, RunConfig] = field(default_factory=dict)
    domain_sources: Mapping[str, str] = field(default_factory=dict)
