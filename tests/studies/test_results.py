import logging

from ruleshield.studies import progress
from ruleshield.studies.jobs import Job, JobOutput
from ruleshield.studies.results import format_console_table


def test_format_console_table_aligns_and_ignores_markup():
    rows = [("[bold]:cat:", "1"), ("x" * 100, "12.5")]
    assert format_console_table(("agent", "seconds"), rows, label_column_count=1).splitlines() == [
        f"{'agent':100}  seconds",
        f"{'[bold]:cat:':100}        1",
        f"{'x' * 100}     12.5",
    ]


def test_study_progress_logs_estimate_without_terminal(monkeypatch, caplog, capsys):
    monkeypatch.setattr(progress, "_ESTIMATE_INTERVAL", -1)
    caplog.set_level(logging.INFO, logger="ruleshield")
    jobs = [Job(name, JobOutput, ()) for name in "ab"]
    display = progress.StudyProgress(jobs, get_capacity=lambda: 1)
    for job in jobs:
        display.record_start(job)
        display.record_duration(job)
        display.record_finish(job)
    display.close()
    assert caplog.messages == ["1 of 2 jobs, about 0:00:00 left"]
