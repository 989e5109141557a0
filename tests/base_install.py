"""Exercise an installation without extras. tools/check_base_install.sh runs this script."""

import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym

import ruleshield

TESTS = Path(__file__).resolve().parent
RULESHIELD = Path(sys.executable).with_name("ruleshield")


def run_ruleshield(*arguments, expected_status=0):
    command = [RULESHIELD, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == expected_status, process.stderr
    return process


def check_isolation():
    assert Path(ruleshield.__file__).is_relative_to(sys.prefix)
    assert not find_spec("torch")
    assert not find_spec("cv2")


def check_training(directory):
    run_ruleshield("train", "crossroad", "--steps", 1500, "--out", directory / "run")
    assert "unsafe(" in (directory / "run/rules.pl").read_text()
    assert (directory / "run/report.html").exists()


def check_wrapper():
    domain = ruleshield.find_domain("CliffWalking-v1")
    env = ruleshield.Shielded(gym.make("CliffWalking-v1"), domain)
    env.reset(seed=0)
    step_into_cliff = 1
    assert env.step(step_into_cliff)[-1]["failed"]


def check_induction(directory):
    (directory / "bias.pl").write_text("head_pred(f,1).\nbody_pred(red,1).\n")
    (directory / "bk.pl").write_text("red(a).\n")
    (directory / "exs.pl").write_text("pos(f(a)).\nneg(f(b)).\n")
    assert "red(" in run_ruleshield("induce", directory).stdout


def check_audit():
    audit = run_ruleshield("bag", "audit", TESTS / "formats/robot/bag", "--json")
    assert json.loads(audit.stdout)["commands"] > 0


def check_missing_extra_error(directory):
    arguments = "train", "crossroad", "--agent", "ppo", "--out", directory / "ppo"
    assert "'.[torch]'" in run_ruleshield(*arguments, expected_status=1).stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        check_isolation()
        check_training(Path(directory_name))
        check_wrapper()
        check_induction(Path(directory_name))
        check_audit()
        check_missing_extra_error(Path(directory_name))
