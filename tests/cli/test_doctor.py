"""``ruleshield doctor``."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ruleshield.cli import doctor
from ruleshield.cli.main import main

pytestmark = pytest.mark.slow


def test_doctor_finds_required_components(capsys):
    main(["doctor", "--json"])
    rows = {row["part"]: row for row in json.loads(capsys.readouterr().out)}
    assert all(rows[part]["works"] for part in ("training", "bags", "prolog", "ros"))
    assert all(row["found"] and bool(row["advice"]) != row["works"] for row in rows.values())


def test_doctor_works_without_dependencies(tmp_path):
    (tmp_path / "ruleshield").symlink_to(Path(doctor.__file__).parents[1])
    command = [sys.executable, "-S", "-m", "ruleshield", "doctor"]
    text = subprocess.check_output(command, env={"PYTHONPATH": str(tmp_path)}, text=True)
    assert [line[:2] for line in text.splitlines()[1::2]] == ["--"] * len(doctor.COMPONENT_CHECKS)
    assert "No module named 'ray'" in text
    assert "pip install '.[ray]'" in text
