"""The ``ruleshield bag`` commands of docs/bags.md, run verbatim on small bags."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers.bag_samples import SyntheticDrive, write_bag

from ruleshield.robot.rules import SHIPPED_RULES_PATH

DOC_PATH = Path(__file__).parents[2] / "docs" / "bags.md"


@pytest.mark.slow
def test_documented_bag_commands_succeed(cli, drive_bag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("drive", "mon", "tue", "wed", "runs/careless/bag"):
        shutil.copytree(drive_bag, name)
    write_bag(Path("old.bag"), SyntheticDrive().generate_messages(), "ros1")
    for name in ("old.pl", "new.pl"):
        shutil.copy(SHIPPED_RULES_PATH, name)
    lines = re.findall(r"^(?:\./run )?ruleshield bag (.*)", DOC_PATH.read_text(), re.MULTILINE)
    assert {line.split()[0] for line in lines} == {"info", "audit", "learn", "repair"}
    for line in lines:
        status, _, stderr = cli.run(*shlex.split(line, comments=True))
        assert (status, stderr) == (0, ""), line
    assert all(Path(name).exists() for name in ("audit.html", "rules.pl", "drive_repaired"))
