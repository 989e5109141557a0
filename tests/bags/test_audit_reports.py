"""The CSV, HTML and JSON outputs of ``ruleshield bag audit``."""

import csv
import json
import math
from html.parser import HTMLParser

import pytest
from helpers.bag_samples import (
    SyntheticDrive,
    make_twist,
    rename_topics,
    write_bag,
)

from ruleshield.cli.main import main

MESSAGES = SyntheticDrive().generate_messages()
INJECTION_TEXT = "=1+<script>alert('x')</script>\x1b[2J"


@pytest.mark.slow
def test_output_directories_are_created(cli, drive_bag, tmp_path):
    cli.run_json("audit", drive_bag, "--html", tmp_path / "a/b.html")
    cli.run_json("repair", drive_bag, "--out", tmp_path / "c/d")
    assert (tmp_path / "a/b.html").exists()
    assert (tmp_path / "c/d/metadata.yaml").exists()


def test_nan_command_is_stopped_and_json_is_valid(cli, tmp_path):
    path = write_bag(tmp_path / "a", [*MESSAGES, (1.05, "/cmd_vel", make_twist(math.nan))])
    _, stdout, _ = cli.run("audit", path, "--json", "--html", tmp_path / "a.html")
    assert json.loads(stdout, parse_constant=pytest.fail)["causes"]["bad_command"] == 1


def test_reports_list_changes_and_scenes(cli, tmp_path):
    path = write_bag(tmp_path / "a", SyntheticDrive(laps=2).generate_messages())
    summary = cli.run_json(
        "audit", path, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"
    )
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert len(rows) >= summary["changed"]
    assert all(float(row["allowed_vx"]) < float(row["vx"]) for row in rows)
    assert (tmp_path / "a.html").read_text().count('class="scene"') == 2


def test_bag_text_is_escaped_in_all_outputs(cli, tmp_path):
    messages = rename_topics(
        SyntheticDrive(frame=INJECTION_TEXT).generate_messages(),
        scan=INJECTION_TEXT,
        bump=f"/{INJECTION_TEXT}/bump",
    )
    messages = [entry for entry in messages if entry[1] != INJECTION_TEXT or not 1 < entry[0] < 3]
    path = write_bag(tmp_path / "a", messages)
    _, stdout, stderr = cli.run(
        "audit", path, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"
    )
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((tmp_path / "a.html").read_text())
    cells = [
        cell for row in csv.reader((tmp_path / "a.csv").read_text().splitlines()) for cell in row
    ]
    assert "alert" in stdout
    assert "\x1b" not in stdout + stderr + cli.run("info", path)[1]
    assert "svg" in tags
    assert "script" not in tags
    assert any("alert" in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


def test_report_does_not_overwrite_bag(cli, tmp_path):
    bag_path = write_bag(tmp_path / "drive", MESSAGES, "sqlite3")
    before = {path: path.read_bytes() for path in bag_path.iterdir()}
    for option, path in zip(("--csv", "--html"), before, strict=True):
        with pytest.raises(SystemExit):
            main(["bag", "audit", str(bag_path), option, str(path)])
    assert {path: path.read_bytes() for path in bag_path.iterdir()} == before


def test_reports_do_not_overwrite_each_other(cli, drive_bag, tmp_path):
    path = tmp_path / "report"
    assert "overwritten" in cli.get_error("audit", drive_bag, "--csv", path, "--html", path)
