"""Upper limits on the metrics of an audit, which make it pass or fail."""

import re
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

from ruleshield.bags.audit_statistics import SENSOR_TIMEOUT_CAUSES, Summary
from ruleshield.errors import RuleshieldError, format_unknown_name_error

_LIMIT_PATTERN = re.compile(r"\s*(?P<name>[\w-]+)\s*=\s*(?P<value>\d+(?:\.\d+)?)\s*(?P<unit>%?)\s*")


class _Metric(NamedTuple):
    """How to read a count from an audit's summary.

    Attributes:
        get_count: Returns the count.
        get_total: Returns the denominator of a percentage.
        required_key: The key of the summary that must be non-empty, if any.
        requirement: What the user must supply to fill ``required_key``.
    """

    get_count: Callable[[Summary], int]
    get_total: Callable[[Summary], int] = itemgetter("commands")
    required_key: str = ""
    requirement: str = ""


def _create_verdict_metric(verdict: str) -> _Metric:
    return _Metric(
        get_count=lambda summary: summary["verdicts"][verdict],
        get_total=lambda summary: len(summary["failures"]),
        required_key="failure_topics",
        requirement="a failure topic; pass one with --failure-topic",
    )


def _count_unreproduced(summary: Summary) -> int:
    return summary["recorded"]["decisions"] - summary["recorded"]["reproduced"]


def _count_warnings(summary: Summary) -> int:
    return len(summary["warnings"])


METRICS = {
    "changed": _Metric(itemgetter("changed")),
    "stopped": _Metric(itemgetter("stopped")),
    "unjudged": _Metric(itemgetter("unjudged")),
    "timeouts": _Metric(lambda summary: sum(summary["timeouts"].values())),
    "not_warned": _create_verdict_metric("not_warned"),
    "unseen": _create_verdict_metric("unseen"),
    "different": _Metric(
        get_count=lambda summary: summary["against"]["different"],
        required_key="against",
        requirement="--against",
    ),
    "unreproduced": _Metric(
        get_count=_count_unreproduced,
        get_total=lambda summary: summary["recorded"]["decisions"],
        required_key="recorded",
        requirement="a bag with the shield node's decisions",
    ),
    "warnings": _Metric(get_count=_count_warnings, get_total=_count_warnings),
}


class AuditLimit(NamedTuple):
    """An inclusive ``maximum`` for one of ``METRICS``, as a count or as a percentage."""

    metric_name: str
    maximum: float
    is_percentage: bool = False

    @classmethod
    def from_text(cls, text: str) -> "AuditLimit":
        """Parse ``text`` of the form ``MEASURE=N`` or ``MEASURE=N%``."""
        match = _LIMIT_PATTERN.fullmatch(text)
        if not match:
            raise RuleshieldError(f"--limit '{text}' is not of the form MEASURE=N or MEASURE=N%")
        metric_name = match["name"].replace("-", "_")
        if metric_name not in METRICS:
            raise RuleshieldError(format_unknown_name_error("measure", metric_name, METRICS))
        return cls(metric_name, float(match["value"]), is_percentage=bool(match["unit"]))

    def describe_violation(self, summary: Summary) -> str | None:
        """Return how the audit's ``summary`` exceeds this limit, or None if it does not."""
        name = self.metric_name
        metric = METRICS[name]
        if metric.required_key and not summary[metric.required_key]:
            raise RuleshieldError(f"a limit on {name} requires {metric.requirement}")
        value: float = metric.get_count(summary)
        if self.is_percentage:
            value = 100 * value / max(metric.get_total(summary), 1)
        if value <= self.maximum:
            return None
        unit = "%" if self.is_percentage else ""
        return f"{name} is {round(value, 3):g}{unit}, over the limit of {self.maximum:g}{unit}"


def find_limit_violations(limits: list[AuditLimit], summary: Summary) -> list[str]:
    """Return a description of each limit that the audit's ``summary`` exceeds.

    Missing evidence has an implicit limit of 0 unless ``limits`` sets one: ``warnings``,
    ``unjudged`` commands and ``unseen`` failures. A limit on ``timeouts`` also governs the
    commands that a sensor timeout left unjudged.
    """
    violations = [text for limit in limits if (text := limit.describe_violation(summary))]

    limited_names = {limit.metric_name for limit in limits}
    if "timeouts" in limited_names:
        causes = summary["unjudged_causes"]
        timeout_count = sum(causes.get(cause, 0) for cause in SENSOR_TIMEOUT_CAUSES)
        summary = {**summary, "unjudged": summary["unjudged"] - timeout_count}
    implicit_names = ["warnings", "unjudged"]
    if summary["failure_topics"]:
        implicit_names.append("unseen")
    for name in implicit_names:
        if name not in limited_names and (text := AuditLimit(name, 0).describe_violation(summary)):
            violations.append(f"{text} (allow it with --limit {name}=N)")
    return violations
