"""Format the JSON summaries of the ``bag`` commands as text, and an audit's changes as CSV."""

import csv
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TextIO

from ruleshield.bags.audit import ChangeCallback
from ruleshield.bags.audit_statistics import Summary
from ruleshield.bags.learn import MIN_SUPPORTING_FAILURES
from ruleshield.bags.replay.steps import ReplayTime
from ruleshield.robot.decision import Decision

_VERDICT_LABELS = {
    "warned": "warned of",
    "not_warned": "not warned of",
    "unseen": "unseen by any sensor",
    "standing": "while standing",
}
_MAX_LISTED_ITEMS = 20
_COUNT_COLUMN_WIDTH = 11
_UNLIMITED_CONSOLE_WIDTH = 100_000  # so that rich never wraps or elides a topic name
_CSV_HEADER = "time,offset,vx,vy,wz,allowed_vx,allowed_vy,allowed_wz,cause,detail,class,x,y"
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def escape_control_characters(text: str) -> str:
    """Replace the unprintable characters of ``text``, which a terminal may execute, by escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_count(count: int, noun: str) -> str:
    """Return ``count`` and the singular ``noun``, as in "1 file" or "1,200 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_bag_info(info: Summary) -> Iterator[str]:
    """Yield the lines of ``bag info`` for the summary ``info``."""
    files = f"{format_count(len(info['files']), 'file')} ({info['storage']})"
    if info["messages"]:
        messages = format_count(info["messages"], "message")
        yield f"{messages} over {info['duration']:,.1f} s, in {files}"
    else:
        yield f"The bag is empty: 0 messages, in {files}"
    if info["topics"]:
        yield from _format_topic_table(info)


def format_audit(audit: Summary) -> Iterator[str]:
    """Yield the lines of ``bag audit`` for the summary ``audit``."""
    yield f"{audit['bag']}, {audit['duration']:,.1f} s, judged by {audit['rules']}"
    yield _format_topic_settings(audit["settings"])
    yield ""
    yield format_headline(audit)
    for rule, count in audit["by_rule"].items():
        yield f"  {count:>7,}  {rule}"
    for cause, count in audit["causes"].items():
        if cause != "rule":
            yield f"  {count:>7,}  {cause}"
    yield format_excluded_counts(audit)
    if audit["recorded"]:
        yield format_reproduction(audit["recorded"])
    intervention_lines = list(map(_format_intervention, audit["interventions"]))
    yield from _format_section("Interventions", intervention_lines)
    yield ""
    yield format_failures(audit)
    failure_lines = [
        f"{_format_time(failure)}  {format_verdict(failure)}  ({failure['topic']})"
        for failure in audit["failures"]
    ]
    yield from _truncate_lines(failure_lines)
    if audit["against"]:
        yield from _format_comparison(audit, audit["against"])


def format_headline(audit: Summary) -> str:
    """Return a sentence with the changed and stopped counts of ``audit``."""
    commands = format_count(audit["commands"], "command")
    changed_fraction = audit["changed"] / max(audit["commands"], 1)
    return (
        f"{audit['changed']:,} of {commands} changed ({changed_fraction:.1%}), "
        f"{audit['stopped']:,} of them to a stop."
    )


def format_excluded_counts(audit: Summary) -> str:
    """Return the counts of ``audit`` that are not in ``changed``, and the unjudged commands."""
    early_commands = format_count(audit["before_first_scan"], "command")
    sensor_timeouts = format_count(audit["timeouts"]["sensor"], "stop")
    command_timeouts = format_count(audit["timeouts"]["command"], "command timeout")
    text = (
        f"Counted separately: {early_commands} before the first scan, "
        f"{sensor_timeouts} for a stale sensor, and {command_timeouts}."
    )
    causes = ", ".join(f"{count:,} {cause}" for cause, count in audit["unjudged_causes"].items())
    if causes:
        text += f" Not judged: {format_count(audit['unjudged'], 'command')} ({causes})."
    return text


def format_reproduction(recorded: Summary) -> str:
    """Return a sentence for the ``recorded`` entry of an audit."""
    decisions = format_count(recorded["decisions"], "decision")
    text = f"Reproduced {recorded['reproduced']:,} of the shield node's {decisions}"
    if mismatches := recorded["first_unlike"]:
        text += f"; the first that differs is at {mismatches[0]['time']} s"
    return f"{text}."


def format_failures(audit: Summary) -> str:
    """Return a sentence with the failure count of ``audit``, by verdict."""
    if not audit["failure_topics"]:
        return "No failure topic was read: pass one with --failure-topic."
    if not audit["failures"]:
        return f"No failures on {', '.join(audit['failure_topics'])}."
    failures = format_count(len(audit["failures"]), "failure")
    return f"{failures}: {_format_verdict_counts(audit['verdicts'])}."


def format_verdict(failure: Summary) -> str:
    """Return the verdict of ``failure``, with its lead time if it has one."""
    lead = "" if failure["lead"] is None else f" {failure['lead']:.2f} s before"
    return _VERDICT_LABELS[failure["verdict"]] + lead


def format_difference(baseline: Summary) -> str:
    """Return a description of ``baseline``, the ``against`` entry of an audit."""
    stricter_commands = format_count(baseline["stricter"], "command")
    text = (
        f"Against {baseline['rules']}, which changes {baseline['changed']:,}: "
        f"stricter on {stricter_commands} and looser on {baseline['looser']:,}."
    )
    if baseline["failures"]:
        text += f" Failures under those: {_format_verdict_counts(baseline['verdicts'])}."
    return text


def format_learning_summary(summary: Summary) -> Iterator[str]:
    """Yield the lines of ``bag learn`` for its ``summary``."""
    failures = format_count(summary["failures"], "failure")
    yield f"{failures} in {summary['seconds']:,.0f} s of driving"
    for rule in summary["rules"]:
        origin = "" if rule["new"] or rule["pinned"] else ", from before"
        yield ""
        yield f"% {rule['evidence']}{origin}"
        yield rule["rule"]
        for bag, explained_failures in groupby(rule["explains"], itemgetter("bag")):
            times = [f"{failure['time']:.1f}" for failure in explained_failures]
            listed_times = ", ".join(times[:_MAX_LISTED_ITEMS])
            omitted = f", {_format_omitted_count(times)}" if len(times) > _MAX_LISTED_ITEMS else ""
            yield f"  explains, in {bag}, the failures at {listed_times} s{omitted}"
        if rule["thin"]:
            yield (
                f"  The evidence is thin: fewer than {MIN_SUPPORTING_FAILURES} failures. "
                "Record more."
            )
    unexplained_lines = [
        f"{_format_time(failure)}  {failure['bag']}: {failure['why']}"
        for failure in summary["unexplained"]
    ]
    yield from _format_section("Unexplained failures", unexplained_lines)


def create_csv_writer(file: TextIO) -> ChangeCallback:
    """Write the CSV header to ``file``, and return a callback that writes a row for each change."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_CSV_HEADER.split(","))

    def write_row(decision: Decision, now: ReplayTime) -> None:
        cause, detail, object_class, x, y = decision.reason
        velocities = *decision.command[:3], *decision.allowed[:3]
        text_cells = map(_escape_csv_cell, (cause, detail, object_class))
        position = (round(x, 3), round(y, 3)) if object_class else ("", "")
        writer.writerow((*now, *velocities, *text_cells, *position))

    return write_row


def _escape_csv_cell(text: str) -> str:
    """Prevent a spreadsheet from evaluating ``text`` as a formula."""
    text = escape_control_characters(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


def _format_topic_table(info: Summary) -> list[str]:
    from rich.console import Console  # lazy: only `bag info` without --json needs rich
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(justify="right", min_width=_COUNT_COLUMN_WIDTH)
    table.add_column()
    for name, count in info["topics"].items():
        cells = f"  {name}", f"{count:,}", f" {info['types'][name]}"
        # Text disables markup, which a topic name could contain.
        table.add_row(*(Text(escape_control_characters(cell)) for cell in cells))
    console = Console(width=_UNLIMITED_CONSOLE_WIDTH)
    rows = console.render_lines(table, pad=False)
    return ["".join(segment.text for segment in row).rstrip() for row in rows]


def _format_topic_settings(settings: Summary) -> str:
    entries = []
    for key, value in settings.items():
        if key.startswith("topics.") and value:
            topics = value if isinstance(value, str) else ", ".join(value)
            entries.append(f"{key.removeprefix('topics.')}: {topics}")
    return "; ".join(entries)


def _format_time(entry: Summary) -> str:
    return f"  {entry['time']:>9,.2f} s"


def _format_verdict_counts(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{count:,} {_VERDICT_LABELS[verdict]}" for verdict, count in counts.items() if count
    )


def _format_intervention(entry: Summary) -> str:
    action = "stop" if entry["stopped"] else "slow"
    duration = entry["end"] - entry["time"]
    line = f"{_format_time(entry)}  {action} for {duration:5.2f} s  {entry['detail']}"
    if obstacle := entry["object"]:
        line += f"  ({obstacle['class']} at {obstacle['x']:.2f}, {obstacle['y']:.2f})"
    return line


def _format_comparison(audit: Summary, baseline: Summary) -> Iterator[str]:
    yield ""
    yield format_difference(baseline)
    yield from (f"  + {text}" for text in baseline["added"])
    yield from (f"  - {text}" for text in baseline["removed"])
    yield from _truncate_lines(
        [f"{_format_time(span)}  {span['kind']}: {span['detail']}" for span in baseline["spans"]]
    )
    verdict_lines = [
        f"{_format_time(failure)}  a failure is {format_verdict(failure)}, "
        f"instead of {format_verdict(baseline_failure)}"
        for failure, baseline_failure in zip(audit["failures"], baseline["failures"], strict=True)
        if failure["verdict"] != baseline_failure["verdict"]
    ]
    yield from _truncate_lines(verdict_lines)


def _format_section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield ""
        yield f"{title}: {len(lines):,}"
        yield from _truncate_lines(lines)


def _truncate_lines(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:_MAX_LISTED_ITEMS]
    if len(lines) > _MAX_LISTED_ITEMS:
        yield f"  {_format_omitted_count(lines)}"


def _format_omitted_count(items: Sequence[str]) -> str:
    return f"and {len(items) - _MAX_LISTED_ITEMS:,} more, which --json lists"
