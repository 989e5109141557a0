"""The tables and findings of the Nao study, with the results of the ADC paper for comparison."""

from collections.abc import Iterator
from statistics import fmean, pstdev

from ruleshield.studies.protocols.nao.trials import (
    MAX_EPISODES,
    NO_CONCEPTS_CONDITION,
    TRANSFER_NOVELTIES,
)
from ruleshield.studies.results import (
    Row,
    StudyReport,
    draw_recovery_charts,
    format_console_table,
    group_trials,
    summarize_trials,
)

#: Tables 2 and 3 of the paper: means, with standard deviations.
PUBLISHED_RESULTS = {
    "ps-extrinsic": {"time": "3:34:09", "episodes": "17 (6)"},
    "ps-intrinsic": {"time": "1:21:14", "episodes": "10 (2)"},
    "adc-extrinsic": {
        "time": "6:44:54",
        "episodes": "21 (3)",
        "states": "12 (3)",
        "concepts": "168 (13): 27, 142, 145",
    },
    "adc-paper": {
        "time": "6:23:27",
        "episodes": "20 (6)",
        "states": "16 (5)",
        "concepts": "153 (1): 33, 122, 136",
    },
}

_LABEL_COLUMNS = ("agent", "novelty", "level")
_CONSOLE_HEADER = (
    "agent",
    "room",
    "converged",
    "episodes (sd)",
    "any solution",
    "seconds",
    "the paper's",
)


def build_report(rows: list[Row]) -> StudyReport:
    """Summarise the ``rows`` of all trials. Agents keep their order of first occurrence."""
    agents = list(dict.fromkeys(row["agent"] for row in rows))
    rows = sorted(rows, key=lambda row: (row["novelty"], agents.index(row["agent"])))
    groups = group_trials(rows)
    results = [_summarize_group(group) for group in groups.values()]
    findings = dict(_iter_findings(groups))
    return StudyReport(
        trial_rows=rows,
        summary={
            "domain": "nao",
            "seed": rows[0]["level"],
            "results": results,
            "findings": findings,
            "published": PUBLISHED_RESULTS,
        },
        template="nao_study.html",
        template_values={"charts": draw_recovery_charts(rows), "cap": MAX_EPISODES},
        console_text=_format_results(results, findings),
    )


def _summarize_group(rows: list[Row]) -> Row:
    metrics = [key for key in rows[0] if key not in _LABEL_COLUMNS]
    samples = {metric: [float(row[metric]) for row in rows] for metric in metrics}
    return {
        **summarize_trials(rows),
        "mean": {metric: fmean(values) for metric, values in samples.items()},
        "sd": {metric: pstdev(values) for metric, values in samples.items()},
    }


def _iter_findings(groups: dict[tuple[str, str], list[Row]]) -> Iterator[tuple[str, float]]:
    """Yield the keys and values of ``findings`` in the summary. Ratios are of totals over seeds."""

    def sum_metric(metric: str, agent: str = "adc", novelty: str = "") -> float:
        return sum(row[metric] for row in groups.get((agent, novelty), []))

    def sum_episodes(agent: str, novelty: str = "") -> float:
        return sum_metric("episodes_to_recover", agent, novelty)

    adc_rows = groups.get(("adc", ""))
    if not adc_rows:
        return
    yield "most episodes that adc took", max(row["episodes_to_recover"] for row in adc_rows)
    yield "most CPU seconds that adc took", max(row["seconds"] for row in adc_rows)
    for baseline in ("adc-paper", "adc-paper-tuned", NO_CONCEPTS_CONDITION):
        if baseline_episodes := sum_episodes(baseline):
            yield f"adc's episodes, to those of {baseline}", sum_episodes("adc") / baseline_episodes
    yield "share of singletons", sum_metric("singletons") / max(sum_metric("concepts"), 1)
    for concept in ("movable", "fixed"):
        yield f"share of runs that find {concept}", sum_metric(f"finds_{concept}") / len(adc_rows)
    yield "pushes predicted in unseen rooms", sum_metric("predicted") / sum_metric("pushes")
    swapped_accuracy = sum_metric("swapped_predicted") / sum_metric("swapped_pushes")
    yield "the same with colours swapped, after one push of each", swapped_accuracy
    for novelty in TRANSFER_NOVELTIES:
        untrained_episodes = max(sum_episodes("adc-afresh", novelty), 1)
        for agent, label in (("adc", "carried over"), ("adc-concepts", "with concepts alone")):
            ratio = sum_episodes(agent, novelty) / untrained_episodes
            yield f"episodes in a {novelty}, {label} to afresh", ratio


def _format_results(results: list[Row], findings: dict[str, float]) -> str:
    rows = map(_format_console_row, results)
    lines = [
        "The room is a reconstruction: the paper gives no plan of it.",
        format_console_table(_CONSOLE_HEADER, rows, label_column_count=2),
        "",
        *(f"{value:7.3g}  {name}" for name, value in findings.items()),
    ]
    return "\n".join(lines)


def _format_console_row(result: Row) -> tuple[str, ...]:
    mean, standard_deviation = result["mean"], result["sd"]
    return (
        result["agent"],
        result["novelty"] or "the paper's",
        f"{result['recovered']}/{result['levels']}",
        f"{mean['episodes_to_recover']:.1f} ({standard_deviation['episodes_to_recover']:4.1f})",
        f"{mean['episodes_to_solve']:.1f}",
        f"{result['seconds']:.1f}",
        PUBLISHED_RESULTS.get(result["agent"], {}).get("episodes", ""),
    )
