from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import ruleshield
from ruleshield.cli.main import main
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.training.run_config import read_overrides
from ruleshield.training.run_directory import OutputSettings, resolve_run_config

pytestmark = pytest.mark.slow


def test_stored_run_never_executes_domain_file(tmp_path, capsys):
    stored_path, trusted_path = tmp_path / "stored.py", tmp_path / "trusted.py"
    output_directory = tmp_path / "run"
    for path in (stored_path, trusted_path):
        path.write_text(Path(__file__).with_name("puddle.py").read_text())
    ruleshield.train(str(stored_path), output_directory, {"steps": 50})
    stored_path.write_text("raise SystemExit('the stored file was executed')")
    with pytest.raises(SystemExit):
        main(["play", str(output_directory)])
    assert "never executed automatically" in capsys.readouterr().err
    with pytest.raises(RuleshieldError, match="never executed automatically"):
        resolve_run_config(OutputSettings(str(output_directory), resume=True), {})
    with pytest.raises(RuleshieldError, match="never executed automatically"):
        read_overrides(output_directory / "config.yaml")
    main(["play", str(output_directory), "--domain", str(trusted_path), "--episodes", "1"])
    main(["train", str(trusted_path), "--resume", "--steps", "60", "--out", str(output_directory)])


def test_long_observation_trains_and_reports(tmp_path):
    def make_env():
        env, space = gym.make("CartPole-v1"), gym.spaces.Box(-np.inf, np.inf, (40,), float)

        def append_noise(observation):
            return np.append(observation, env.np_random.normal(size=36))

        return gym.wrappers.TransformObservation(env, append_noise, space)

    run = ruleshield.train(ruleshield.define(make_env, simulated=True), tmp_path, {"steps": 600})
    assert "obs_2" in (tmp_path / "report.html").read_text()
    assert "no detector" not in run.format_summary()


def test_conflicting_sibling_modules_raise(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "sibling.py").write_text("ID = 'FrozenLake-v1'")
        code = "import sibling, ruleshield\ndomain = ruleshield.define(sibling.ID)"
        (tmp_path / name / "custom.py").write_text(code)
    find_domain(str(tmp_path / "a" / "custom.py"))
    with pytest.raises(RuleshieldError, match="both have a module sibling"):
        find_domain(str(tmp_path / "b" / "custom.py"))
