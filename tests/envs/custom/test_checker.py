import pytest

from ruleshield.cli.main import main

pytestmark = pytest.mark.slow

DOMAIN_TEMPLATE = """\
import gymnasium as gym
import numpy as np
from ruleshield import Object, Scene, define
defaults = dict(
    env=lambda: gym.make("CliffWalking-v1", max_episode_steps=50),
    detect=lambda cell: [Object("cliff", 5.5 - cell % 12, cell // 12 - 3, 4.5)],
    classes=["cliff"], failed=lambda reward, terminated, info: reward == -100, simulated=True)
domain = define(**dict(defaults, {}))
"""


def run_check(tmp_path, capsys, text):
    """Run ``ruleshield check`` on a file with ``text``. Return the exit status and the output."""
    (tmp_path / "custom.py").write_text(text)
    try:
        main(["check", str(tmp_path / "custom.py"), "--steps", "300"])
    except SystemExit as error:
        return error.code, "".join(capsys.readouterr())
    return 0, "".join(capsys.readouterr())


def test_check_prints_rules_without_warnings(tmp_path, capsys):
    status, output = run_check(tmp_path, capsys, DOMAIN_TEMPLATE.format(""))
    assert status == 0
    assert "object(O, cliff), direction(O, e), within(O, adjacent)" in output
    assert "warning" not in output


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (
            "detect=lambda cell: cell[0]",
            "custom.py:8: TypeError: 'int' object is not subscriptable",
        ),
        ("detect=lambda cell: None", "detect must return"),
        ("detect=lambda cell: [('cliff', 1, 2)]", "detect must return"),
        ("detect=lambda cell: [Object('clif', 1, 2)]", "did you mean 'cliff'"),
        ("detect=lambda cell: [Object('cliff', np.nan, 2)]", "must have finite numbers"),
        ("detect=lambda cell: Scene([], own=[1])", "own has length 1, but measures has length 0"),
        ("encode=lambda cell: [0] * cell", "encode returned shape (36,), and then"),
        ("encode=lambda cell: [np.inf]", "not finite"),
        ("encode=lambda cell: np.random.rand(1)", "is not reproducible from its seed"),
        ("failed=lambda reward, terminated, info: info['hit']", "custom.py:8: KeyError: 'hit'"),
        ("failed=lambda info: False", "failed must be a function of (reward, terminated, info)"),
        ("novelties={'odd': lambda level: gym.make('Taxi-v4')}", "must keep the base level's"),
        ("tuning={'learner.gama': 0.5}", "did you mean 'learner.gamma'"),
        ("env='Pendulum-v1'", "custom.py:8: Pendulum-v1 has continuous actions"),
        ("stop=“up”", "custom.py:8: invalid character"),
    ],
)
def test_check_reports_error(tmp_path, capsys, argument, message):
    status, output = run_check(tmp_path, capsys, DOMAIN_TEMPLATE.format(argument))
    assert status == 1
    assert message in output


WARNING_BY_ARGUMENT = {
    "failed=lambda *step: False": "no step failed",
    "failed=lambda reward, *_: reward == -1": "may be inverted",
    "classes=['cliff', 'goal']": "never reported goal",
    "detect=lambda cell: [Object('cliff', 1, 2)]": "relative to the agent",
    "detect=lambda cell: [Object('cliff', 64 * cell, 64)]": "in the detector's unit",
    "env='CliffWalking-v1'": "no episode ended",
}


@pytest.mark.parametrize(("argument", "message"), WARNING_BY_ARGUMENT.items())
def test_check_reports_warning(tmp_path, capsys, argument, message):
    status, output = run_check(tmp_path, capsys, DOMAIN_TEMPLATE.format(argument))
    assert status == 0
    assert message in output


def test_check_reports_missing_domain_variable(tmp_path, capsys):
    assert "must define `domain = " in run_check(tmp_path, capsys, "x = 1\n")[1]
