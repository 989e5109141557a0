"""The tables, charts and TensorBoard logs of a novelty study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from ruleshield.reporting.charts import compute_moving_average, draw_line_chart
from ruleshield.studies.confidence_intervals import bootstrap_mean_interval
from ruleshield.studies.results import (
    CsvTable,
    Row,
    StudyReport,
    compute_recovery_curve,
    draw_recovery_charts,
    format_console_table,
    summarize_trials,
)
from ruleshield.studies.spec import StudyCondition
from ruleshield.studies.tensorboard import EVENT_FILE_NAME, ScalarPoint, encode_event_file
from ruleshield.training.run_directory import EPISODES_FILE

_TRIAL_COLUMNS = ("domain", "novelty", "agent", "seed", "level")
_EPISODE_COLUMNS = ("episode", "length", "reward", "failures", "succeeded")
_INTERVAL_METRICS = ("episodes_to_recover", "failures", "seconds")
_MAX_CURVE_POINTS = 100
_SMOOTHING_WINDOW = 5  # episodes

#: The result of one level: its ``row``, and its ``episodes`` as lists of ``_EPISODE_COLUMNS``.
Trial = dict[str, Any]


class ResultKey(NamedTuple):
    """Identifies a row of the summary."""

    domain: str
    novelty: str
    agent: str


TrialGroups = dict[ResultKey, list[Trial]]


def build_report(
    trials: list[Trial], conditions: Sequence[StudyCondition], errors: Mapping[str, str]
) -> StudyReport:
    """Summarise ``trials``.

    Args:
        trials: All stored trials, including those of earlier commands.
        conditions: The current command's conditions, which determine the order of the rows.
        errors: The error message of each failed job, by name.
    """
    groups = _group_and_sort(trials, conditions)
    sorted_trials = [trial for group in groups.values() for trial in group]
    trial_rows = _get_rows(sorted_trials)
    results = [_summarize_group(_get_rows(group)) for group in groups.values()]
    seeds = sorted({row["seed"] for row in trial_rows})
    episode_rows = (
        [*map(trial["row"].get, _TRIAL_COLUMNS), *episode]
        for trial in sorted_trials
        for episode in trial["episodes"]
    )
    return StudyReport(
        trial_rows=trial_rows,
        summary={"seeds": seeds, "results": results, "failed": dict(errors)},
        template="study.html",
        template_values={"charts": _draw_charts(groups)},
        console_text=_format_results(results),
        csv_tables={EPISODES_FILE: CsvTable((*_TRIAL_COLUMNS, *_EPISODE_COLUMNS), episode_rows)},
        binary_files=_encode_tensorboard_runs(groups),
    )


def _get_rows(trials: list[Trial]) -> list[Row]:
    return [trial["row"] for trial in trials]


def _group_and_sort(trials: list[Trial], conditions: Sequence[StudyCondition]) -> TrialGroups:
    """Sort names by first occurrence in ``conditions``, and any others alphabetically after."""
    ranks: dict[str, int] = {}
    for condition in conditions:
        for name in (condition.domain, condition.agent, *condition.novelties):
            ranks.setdefault(name, len(ranks))

    def get_sort_key(key: ResultKey) -> list[tuple[int, str]]:
        return [(ranks.get(name, len(ranks)), name) for name in key]

    groups = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial["row"]["level"]):
        row = trial["row"]
        groups[ResultKey(row["domain"], row["novelty"], row["agent"])].append(trial)
    return {key: groups[key] for key in sorted(groups, key=get_sort_key)}


def _summarize_group(rows: list[Row]) -> Row:
    samples = [[row[metric] for metric in _INTERVAL_METRICS] for row in rows]
    estimates = np.transpose(bootstrap_mean_interval(samples)).tolist()
    intervals = {
        metric: {"mean": mean, "low": low, "high": high}
        for metric, (mean, low, high) in zip(_INTERVAL_METRICS, estimates, strict=True)
    }
    return {"domain": rows[0]["domain"], **summarize_trials(rows), "intervals": intervals}


def _select_curve_episodes(trials: list[Trial]) -> np.ndarray:
    """Return every negative episode number of ``trials``, and log-spaced ones from 0."""
    numbers = [0, *(episode[0] for trial in trials for episode in trial["episodes"])]
    log_spaced = np.geomspace(1, max(numbers) + 1, _MAX_CURVE_POINTS).round().astype(int) - 1
    return np.unique([*range(min(numbers), 0), *log_spaced])


def _interpolate_returns(trials: list[Trial], episodes: np.ndarray) -> np.ndarray:
    """Return smoothed returns, shape (trials, episodes). A shorter trial keeps its last value."""
    curves = []
    for trial in trials:
        records = trial["episodes"] or [[0] * len(_EPISODE_COLUMNS)]
        numbers, _, returns, *_ = np.array(records).T
        # The episodes before the novelty and those after it are smoothed separately.
        segments = np.split(returns, [np.count_nonzero(numbers < 0)])
        smoothed = [compute_moving_average(segment, _SMOOTHING_WINDOW) for segment in segments]
        curves.append(np.interp(episodes, numbers, np.concatenate(smoothed)))
    return np.array(curves)


def _draw_charts(groups: TrialGroups) -> dict[str, list[Any]]:
    """Return a chart of returns and one of recovery, for each domain and novelty."""
    trials_by_task: dict[tuple[str, str], dict[str, list[Trial]]] = defaultdict(dict)
    for key, trials in groups.items():
        trials_by_task[key.domain, key.novelty][key.agent] = trials
    charts = {}
    for (domain, novelty), trials_by_agent in trials_by_task.items():
        all_trials = [trial for trials in trials_by_agent.values() for trial in trials]
        episodes = _select_curve_episodes(all_trials)
        lines = {
            agent: (episodes, *bootstrap_mean_interval(_interpolate_returns(trials, episodes)))
            for agent, trials in trials_by_agent.items()
        }
        markers = {"the change": 0} if novelty else {}
        charts[f"{domain} {novelty}"] = [
            draw_line_chart(lines, "episode", "return", markers, linear_until=10),
            draw_recovery_charts(_get_rows(all_trials))[novelty],
        ]
    return charts


def _encode_tensorboard_runs(groups: TrialGroups) -> dict[str, bytes]:
    """Return an event file for each agent, by relative path."""
    points_by_agent: dict[str, list[ScalarPoint]] = defaultdict(list)
    for key, trials in groups.items():
        prefix = f"{key.domain}/{key.novelty or 'base'}"
        episodes = _select_curve_episodes(trials)
        episodes = episodes[episodes >= 0]
        returns = _interpolate_returns(trials, episodes).mean(axis=0)
        fractions = compute_recovery_curve(_get_rows(trials), episodes)
        for episode, mean_return, fraction in zip(episodes, returns, fractions, strict=True):
            points_by_agent[key.agent] += [
                (f"{prefix}/return", episode, mean_return),
                (f"{prefix}/recovered", episode, fraction),
            ]
    return {
        f"tensorboard/{quote(agent, safe='')}/{EVENT_FILE_NAME}": encode_event_file(points)
        for agent, points in points_by_agent.items()
    }


def _format_results(results: list[Row]) -> str:
    header = (*ResultKey._fields, "recovered", "episodes", "failures", "seconds")
    rows = [
        (
            *(result[key] for key in ResultKey._fields),
            f"{result['recovered']}/{result['levels']}",
            f"{result['episodes_to_recover']:g}",
            f"{result['failures']:.2f}",
            f"{result['seconds']:.2f}",
        )
        for result in results
    ]
    return format_console_table(header, rows, label_column_count=len(ResultKey._fields))
