"""The tables and charts of the Mario study."""

from collections import defaultdict
from itertools import accumulate
from statistics import fmean, median
from typing import Any

from ruleshield.reporting.charts import Series, compute_moving_average, draw_line_chart
from ruleshield.studies.protocols.mario.trials import BASE_LEVEL
from ruleshield.studies.results import (
    Row,
    StudyReport,
    format_console_table,
    group_trials,
    summarize_trials,
)

_SMOOTHING_WINDOW = 20  # episodes
_CONSOLE_HEADER = (
    "level",
    "agent",
    "seed",
    "steps",
    "first finish",
    "deaths before",
    "rules",
    "finishes at the end",
)

#: The cumulative result of a trial at the end of a segment: ``row``, ``episodes`` and ``rules``.
Segment = dict[str, Any]


def build_report(segments: list[Segment]) -> StudyReport:
    """Summarise each trial by the latest of its ``segments``."""
    latest_segments = {}
    for segment in sorted(segments, key=lambda segment: segment["row"]["steps"]):
        row = segment["row"]
        latest_segments[row["novelty"], row["agent"], row["seed"]] = segment
    trials = [latest_segments[key] for key in sorted(latest_segments)]
    rows = [trial["row"] for trial in trials]
    results = [_summarize_group(group) for group in group_trials(rows).values()]
    listings = {_format_label(trial["row"]): trial["rules"] for trial in trials if trial["rules"]}
    console_rows = map(_format_console_row, rows)
    return StudyReport(
        trial_rows=rows,
        summary={"domain": "mario", "seed": min(row["seed"] for row in rows), "results": results},
        template="mario_study.html",
        template_values={"rows": rows, "charts": _draw_charts(trials), "listings": listings},
        console_text=format_console_table(_CONSOLE_HEADER, console_rows, label_column_count=2),
    )


def _summarize_group(rows: list[Row]) -> Row:
    """A trial without a success counts with its steps and deaths so far."""
    finish_rates = [row["finish_rate"] for row in rows if row["finish_rate"] is not None]
    return {
        **summarize_trials(rows),
        "complete": sum(row["is_complete"] for row in rows),
        "finished": sum(row["first_success_step"] is not None for row in rows),
        "first_success_step": median(row["first_success_step"] or row["steps"] for row in rows),
        "failures_before_success": median(row["failures_before_success"] for row in rows),
        "finish_rate": fmean(finish_rates) if finish_rates else None,
        "rules": max(row["rules"] for row in rows),
    }


def _get_level_name(row: Row) -> str:
    return row["novelty"] or BASE_LEVEL


def _format_label(row: Row) -> str:
    return f"{_get_level_name(row)}, {row['agent']}, seed {row['seed']}"


def _format_console_row(row: Row) -> tuple[str, ...]:
    finish_rate = "" if row["finish_rate"] is None else f"{row['finish_rate']:.0%}"
    return (
        _get_level_name(row),
        row["agent"],
        str(row["seed"]),
        f"{row['steps']:,}",
        f"{row['first_success_step']:,}" if row["first_success_step"] else "none",
        f"{row['failures_before_success']:,}",
        str(row["rules"]),
        finish_rate if row["is_complete"] else "(in progress)",
    )


def _draw_charts(trials: list[Segment]) -> dict[str, Any]:
    """Plot the first seed of each agent: its success rate on 1-1, and its deaths on each level."""
    death_curves: dict[str, dict[str, Series]] = defaultdict(dict)
    success_curves: dict[str, Series] = {}
    for trial in trials:
        if not trial["episodes"]:
            continue
        row = trial["row"]
        steps, failures, successes = zip(*trial["episodes"], strict=True)
        total_deaths = list(accumulate(failures))
        death_curves[_get_level_name(row)].setdefault(row["agent"], (steps, total_deaths))
        if not row["novelty"]:
            success_rates = compute_moving_average(successes, _SMOOTHING_WINDOW)
            success_curves.setdefault(row["agent"], (steps, success_rates))
    charts = {}
    if success_curves:
        y_label = f"share of {_SMOOTHING_WINDOW} episodes finished"
        charts[f"{BASE_LEVEL}, in training"] = draw_line_chart(success_curves, "step", y_label)
    for level_name, lines in death_curves.items():
        charts[level_name] = draw_line_chart(lines, "step", "deaths so far")
    return charts
