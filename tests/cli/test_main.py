"""Error handling and logging of the ``ruleshield`` command."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.commands import RULESHIELD_COMMAND

import ruleshield
from ruleshield.cli.console_logging import configure_logging
from ruleshield.cli.main import main
from ruleshield.robot.rules import SHIPPED_RULES_PATH


def show_rules(stdout):
    command = [*RULESHIELD_COMMAND, "rules", "show", SHIPPED_RULES_PATH]
    result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return result.returncode, result.stderr


@pytest.mark.slow
def test_full_disk_exits_with_error():
    with Path("/dev/full").open("w") as full_device:
        assert show_rules(full_device) == (
            1,
            "error: cannot write the output: No space left on device\n",
        )


@pytest.mark.slow
def test_closed_pipe_exits_silently():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with os.fdopen(write_fd, "w") as pipe:
        assert show_rules(pipe) == (141, "")


def test_rules_new_creates_parent_directory(tmp_path):
    main(["rules", "new", f"{tmp_path}/rules/lake.pl", "--domain=frozenlake"])
    assert "class(hole)" in (tmp_path / "rules/lake.pl").read_text()


@pytest.mark.slow
def test_missing_dependency_suggests_doctor(tmp_path):
    (tmp_path / "ruleshield").symlink_to(Path(ruleshield.__file__).parent)
    command = [sys.executable, "-S", "-m", "ruleshield", "bag", "info", "drive"]
    result = subprocess.run(
        command, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert (
        result.stderr.startswith("error: No module named") and "ruleshield doctor" in result.stderr
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rules explain rules.pl --onw 1", "did you mean '--own'"),
        ("study frozenlake --agents rdq dqn --out study", "a list takes commas"),
    ],
)
def test_unparsed_argument_is_explained(line, message, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(line.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("verbose", "expected"), [(True, ("progress\nproblem\n", "")), (False, ("", "problem\n"))]
)
def test_configure_logging_prints_progress_only_if_verbose(verbose, expected, capsys):
    logger = logging.getLogger("ruleshield.example")
    with configure_logging(verbose=verbose):
        logger.debug("detail")
        logger.info("progress")
        logger.warning("problem")
    logger.info("after the command")
    assert capsys.readouterr() == expected
