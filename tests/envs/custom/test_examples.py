"""Short runs of examples/. The benchmarks ``examples`` and ``wrapper`` do the full runs."""

import json
import os
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers.commands import assert_same_run

import ruleshield
from ruleshield.cli.main import main
from ruleshield_nodes.runtime.graph_runner import start_graph

pytestmark = pytest.mark.slow

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
CLIFF_PATH = str(EXAMPLES_DIRECTORY / "cliff_walking.py")


@pytest.mark.parametrize(
    ("name", "steps", "expected_rule", "max_failures"),
    [
        ("cliff_walking", 2000, "unsafe(down) :- object(O, cliff), direction(O, s)", 2),
        ("lava_crossing", 2000, "unsafe(forward) :- object(O, lava), direction(O, n)", 1),
        ("highway", 60, "object(O, car_", 8),
    ],
)
def test_example_learns_expected_rule(name, steps, expected_rule, max_failures, tmp_path):
    main(
        [
            "train",
            str(EXAMPLES_DIRECTORY / f"{name}.py"),
            "--steps",
            str(steps),
            "--out",
            str(tmp_path),
        ]
    )
    assert expected_rule in (tmp_path / "rules.pl").read_text()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert 0 < summary["total_failures"] <= max_failures


def test_domain_file_run_matches_on_graph(tmp_path):
    settings = {"novelty": "slippery", "base_steps": 200, "steps": 200}
    arguments = {"domain": CLIFF_PATH, "out": tmp_path / "ros", **settings}
    with patch.dict(os.environ), start_graph("rdq", arguments, []) as runtime:
        runtime.run()
    local_run = ruleshield.train(CLIFF_PATH, tmp_path / "local", settings)
    assert_same_run(tmp_path / "ros", tmp_path / "local")
    assert local_run.trainer.env.simulator.env.unwrapped.is_slippery


@pytest.mark.parametrize("agent", ["DQN", "PPO", "MaskablePPO"])
def test_wrapper_reduces_sb3_failures(agent):
    run_trial = runpy.run_path(str(EXAMPLES_DIRECTORY / "sb3.py"))["run_trial"]
    assert 0 < run_trial(agent, True, seed=0, steps=500)[0] <= 2
    if agent != "MaskablePPO":
        assert run_trial(agent, False, seed=0, steps=500)[0] > 10
