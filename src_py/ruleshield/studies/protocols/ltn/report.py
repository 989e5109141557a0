"""The tables of an LTN study, and its charts, which follow Figure 7 of the LTN paper."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ruleshield.reporting.charts import draw_line_chart
from ruleshield.studies.confidence_intervals import bootstrap_mean_interval
from ruleshield.studies.results import (
    CsvTable,
    Row,
    StudyReport,
    format_console_table,
    group_trials,
    summarize_trials,
)

#: The results of each phase, by condition and seed.
PhasesByTrial = Mapping[tuple[str, int], list[dict[str, Any]]]

_CURVE_COLUMNS = ("agent", "seed", "change", "step", "reward")
_CONDITIONS_BY_CHART = {
    "The paper's agents, ε held": ("ltn-none", "ltn-types", "ltn-facts"),
    "The paper's agents, ε reset": ("ltn-none-reset", "ltn-types-reset", "ltn-facts-reset"),
    "Beyond the paper": ("ltn-robust", "ltn-learned"),
}
_METRIC_TITLES = {
    "reward_first_phase": "first phase",
    "reward_after_change": "after a change",
    "reward_after_10_episodes": "10 episodes on",
    "reward_final": "final",
}


class _RewardCurves(NamedTuple):
    """The evaluations of one condition. Both arrays have shape (seeds, phases, evaluations)."""

    steps: np.ndarray
    rewards: np.ndarray


def build_report(study_name: str, phases_by_trial: PhasesByTrial) -> StudyReport:
    """Summarise the trials of the study ``study_name``, with a trial row for each level change."""
    rows = list(_iter_change_rows(study_name, phases_by_trial))
    curves = _stack_curves(phases_by_trial)
    results = [
        _summarize_condition(group, curves[condition].rewards)
        for (condition, _), group in group_trials(rows).items()
    ]
    seeds = sorted({seed for _, seed in phases_by_trial})
    curve_rows = (
        (condition, seed, phase_index, step, reward)
        for (condition, seed), phases in phases_by_trial.items()
        for phase_index, phase in enumerate(phases)
        for step, reward in phase["curve"]
    )
    charts = _draw_charts(curves)
    return StudyReport(
        trial_rows=rows,
        summary={"study": study_name, "seeds": seeds, "results": results},
        template="ltn_study.html",
        template_values={"name": study_name, "columns": _METRIC_TITLES, "charts": charts},
        console_text=_format_results(results),
        csv_tables={"curves.csv": CsvTable(_CURVE_COLUMNS, curve_rows)},
    )


def _iter_change_rows(study_name: str, phases_by_trial: PhasesByTrial) -> Iterator[Row]:
    for (condition, seed), phases in phases_by_trial.items():
        for change_number, phase in enumerate(phases[1:], start=1):
            _, initial_reward = phase["curve"][0]
            yield {
                "agent": condition,
                "novelty": study_name.removeprefix("ltn-"),
                "seed": seed,
                "change": change_number,
                "reward_after_change": initial_reward,
                **{key: value for key, value in phase.items() if key != "curve"},
            }


def _stack_curves(phases_by_trial: PhasesByTrial) -> dict[str, _RewardCurves]:
    points_by_condition = defaultdict(list)
    for (condition, _), phases in phases_by_trial.items():
        points_by_condition[condition].append([phase["curve"] for phase in phases])
    return {
        condition: _RewardCurves(*np.moveaxis(np.array(points), -1, 0))
        for condition, points in points_by_condition.items()
    }


def _summarize_condition(rows: list[Row], rewards: np.ndarray) -> Row:
    """Intervals are over seeds, because the changes within one trial are not independent."""
    seed_count = len(rewards)
    # Both have shape (seeds, changes).
    after_change = rewards[:, 1:, 0]
    after_adaptation = np.reshape(
        [row["reward_after_10_episodes"] for row in rows], (seed_count, -1)
    )
    samples = (  # in the order of _METRIC_TITLES
        rewards[:, 0, -1],
        after_change.mean(axis=1),
        after_adaptation.mean(axis=1),
        rewards[:, -1, -1],
    )
    means, *bounds = bootstrap_mean_interval(np.transpose(samples))
    return {
        **summarize_trials(rows),
        **dict(zip(_METRIC_TITLES, means.tolist(), strict=True)),
        "intervals": dict(zip(_METRIC_TITLES, np.transpose(bounds).tolist(), strict=True)),
        "reward_after_each_change": after_change.mean(axis=0).tolist(),
        "least_reward_after_change": after_change.min(),
        "least_reward_after_10_episodes": after_adaptation.min(),
        "true_axioms": sum(row["true_axioms"] for row in rows),
    }


def _draw_charts(curves: dict[str, _RewardCurves]) -> dict[str, Any]:
    steps = next(iter(curves.values())).steps[0]  # the same for every condition and seed
    markers = {str(number): step for number, step in enumerate(steps[1:, 0], start=1)}
    lines = {}
    for condition, (_, rewards) in curves.items():
        rewards_by_seed = rewards.reshape(len(rewards), -1)
        lines[condition] = (steps.ravel(), *bootstrap_mean_interval(rewards_by_seed))
    charts = {}
    for title, conditions in _CONDITIONS_BY_CHART.items():
        if chart_lines := {name: lines[name] for name in conditions if name in lines}:
            charts[title] = draw_line_chart(chart_lines, "step", "normalised reward", markers)
    return charts


def _format_results(results: list[Row]) -> str:
    rows = []
    for result in results:
        row = [result["agent"]]
        for metric, (low, high) in result["intervals"].items():
            row.append(f"{result[metric]:.2f} [{low:.2f}, {high:.2f}]")
        rows.append(row)
    header = ("normalised reward", *_METRIC_TITLES.values())
    return format_console_table(header, rows, label_column_count=1)
