"""The result writer that all protocols share, and their common statistics, charts and tables."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from ruleshield.file_io import make_directory, write_bytes, write_text
from ruleshield.training import run_directory

logger = logging.getLogger(__name__)

TRIALS_FILE = "levels.csv"

_MIN_CHART_EPISODES = 8
_CONSOLE_WIDTH = 1000  # characters; wide enough that rich never wraps or truncates a cell

#: One row of ``TRIALS_FILE`` or of ``results`` in the summary, by column name.
Row = dict[str, Any]


class CsvTable(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Iterable[Any]]


@dataclass(frozen=True)
class StudyReport:
    """The outputs of a study.

    Attributes:
        trial_rows: The rows of ``TRIALS_FILE``. A column that a row lacks is left empty.
        summary: The contents of ``summary.json``.
        template: The name of the template of ``report.html``.
        template_values: Its variables, in addition to the keys of ``summary``.
        console_text: The text to log.
        csv_tables: Additional CSV files, by name.
        binary_files: Additional files, by path relative to the study's directory.
    """

    trial_rows: Sequence[Row]
    summary: Mapping[str, Any]
    template: str
    template_values: Mapping[str, Any]
    console_text: str
    csv_tables: Mapping[str, CsvTable] = field(default_factory=dict)
    binary_files: Mapping[str, bytes] = field(default_factory=dict)


def write_report(output_directory: Path, report: StudyReport) -> None:
    """Write the files of ``report`` to ``output_directory``, and log its console text."""
    from ruleshield.reporting.html_page import render_template  # slow to import

    columns = list(dict.fromkeys(column for row in report.trial_rows for column in row))
    values = ([row.get(column, "") for column in columns] for row in report.trial_rows)
    for name, table in {TRIALS_FILE: CsvTable(columns, values), **report.csv_tables}.items():
        run_directory.write_csv(output_directory / name, table.header, table.rows)
    run_directory.write_summary(output_directory / run_directory.SUMMARY_FILE, report.summary)
    for relative_path, data in report.binary_files.items():
        path = output_directory / relative_path
        make_directory(path.parent)
        write_bytes(path, data)
    page = render_template(report.template, **report.summary, **report.template_values)
    page_path = output_directory / run_directory.REPORT_FILE
    write_text(page_path, page)
    logger.info("\n%s\nReport: %s", report.console_text, page_path)


def format_console_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], label_column_count: int
) -> str:
    """Return a plain-text table.

    Args:
        header: The title of each column.
        rows: The text of each cell. It is never interpreted as markup.
        label_column_count: This many columns are aligned left, and the remaining ones right.
    """
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < label_column_count else "right")
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    console = Console(
        file=text,
        width=_CONSOLE_WIDTH,
        force_terminal=False,
        force_jupyter=False,
        markup=False,
        emoji=False,
    )
    console.print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def group_trials(trial_rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    """Group ``trial_rows`` by agent and novelty, in order of first occurrence."""
    groups = defaultdict(list)
    for row in trial_rows:
        groups[row["agent"], row["novelty"]].append(row)
    return dict(groups)


def summarize_trials(trial_rows: Sequence[Row]) -> Row:
    """Return the common keys of a summary row, for the trials of one agent and one novelty."""
    episode_counts = [row["episodes_to_recover"] for row in trial_rows]
    failure_counts = [row["failures"] for row in trial_rows]
    return {
        "agent": trial_rows[0]["agent"],
        "novelty": trial_rows[0]["novelty"],
        "levels": len(trial_rows),
        "recovered": sum(row["recovered"] for row in trial_rows),
        # The Nao protocol counts episodes until the greedy route is optimal, not until it
        # succeeds: see ``protocols.nao.trials.train_until_converged``.
        "episodes_to_recover": median(episode_counts),
        "failures": fmean(failure_counts),
        "seconds": fmean(row["seconds"] for row in trial_rows),
        "total_episodes": sum(episode_counts),
        "total_failures": sum(failure_counts),
    }


def compute_recovery_curve(trial_rows: Sequence[Row], episodes: Iterable[int]) -> list[float]:
    """Return the fraction of ``trial_rows`` that has recovered by each of ``episodes``."""
    recovery_episodes = [row["episodes_to_recover"] for row in trial_rows if row["recovered"]]
    return [
        sum(recovery <= episode for recovery in recovery_episodes) / len(trial_rows)
        for episode in episodes
    ]


def draw_recovery_charts(trial_rows: Sequence[Row]) -> dict[str, Any]:
    """Return a chart for each novelty, with the recovery curve of each agent."""
    from ruleshield.reporting.charts import Series, draw_line_chart  # slow to import

    curves: dict[str, dict[str, Series]] = defaultdict(dict)
    for (agent, novelty), group in group_trials(trial_rows).items():
        longest = max(row["episodes_to_recover"] for row in trial_rows if row["novelty"] == novelty)
        episodes = range(max(longest, _MIN_CHART_EPISODES) + 1)
        curves[novelty][agent] = episodes, compute_recovery_curve(group, episodes)
    return {
        novelty: draw_line_chart(lines, "episode", "share of levels recovered", linear_until=10)
        for novelty, lines in curves.items()
    }
