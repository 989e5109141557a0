import os
from unittest import mock

import pytest
from helpers.commands import assert_same_run
from helpers.rule_samples import make_rule_file_text
from PIL import Image

from ruleshield.cli.main import main
from ruleshield.envs.mario.domain import VOCABULARY
from ruleshield.errors import RuleshieldError
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.run import Run, run_training
from ruleshield.training.run_config import build_run_config
from ruleshield.training.run_directory import OutputSettings
from ruleshield.training.trainer import Trainer
from ruleshield_nodes.runtime.graph_runner import start_graph

pytestmark = pytest.mark.slow

SMALL_RUN = {"domain": "mario", "learner.capacity": 500, "learner.warm_up": 20}
GOOMBA_RULE = "unsafe(A) :- action_is(A, running_on), object(O, goomba), within(O, far)."


@pytest.fixture(autouse=True)
def skip_evaluation_and_report(monkeypatch):
    """Evaluation and the report's video would dominate the run time."""
    monkeypatch.setattr(Trainer, "evaluate", lambda trainer: False)
    monkeypatch.setattr(Run, "write_report", lambda run: None)


@pytest.mark.parametrize("overrides", [{"steps": 200}, {"steps": 48, "env.input": "frames"}])
def test_run_resumed_over_ros_matches_local_run(overrides, tmp_path):
    run_training(OutputSettings(str(tmp_path / "local")), {**SMALL_RUN, **overrides})
    run_training(
        OutputSettings(str(tmp_path / "ros")),
        {**SMALL_RUN, **overrides, "steps": overrides["steps"] // 2},
    )
    resume_arguments = {"out": tmp_path / "ros", "resume": True, "steps": overrides["steps"]}
    with mock.patch.dict(os.environ), start_graph("rdq", resume_arguments, []) as runtime:
        runtime.run()
    assert_same_run(tmp_path / "ros", tmp_path / "local")


def test_replay_stores_frames_once_and_checks_memory(monkeypatch):
    config = build_run_config({"domain": "mario", "env.input": "frames"})
    assert build_local_trainer(config).agent.learner.replay_buffer.nbytes < 50_000 * 84 * 84 * 1.01
    monkeypatch.setattr("ruleshield.agents.dqn.replay_buffer.get_memory_limit", lambda: 200e6)
    with pytest.raises(RuleshieldError, match=r"lower learner\.capacity"):
        build_local_trainer(config)


def test_video_highlights_rule_matches(tmp_path, monkeypatch):
    monkeypatch.setattr("ruleshield.training.trainer.MAX_EPISODE_STEPS", 25)
    monkeypatch.setattr("ruleshield.agents.rollout.MAX_EPISODE_STEPS", 25)
    rules, gif = tmp_path / "first.pl", tmp_path / "episode.gif"
    run_only_rule = "unsafe(A) :- action(A), A \\== run, A \\== run_jump."
    rules.write_text(make_rule_file_text(f"{GOOMBA_RULE}\n{run_only_rule}", VOCABULARY))
    run_training(OutputSettings(str(tmp_path / "run"), rules=str(rules)), {**SMALL_RUN, "steps": 1})
    main(["play", str(tmp_path / "run"), "--episodes", "1", "--gif", str(gif)])
    with Image.open(gif) as video:
        red_pixel_counts = []
        for frame in (0, video.n_frames - 1):
            video.seek(frame)
            colour_counts = video.convert("RGB").crop((270, 0, video.width, 480)).getcolors()
            red_pixel_counts.append(
                sum(count for count, (r, g, b) in colour_counts if r > 230 and g + b < 30)
            )
    assert red_pixel_counts[0] == 0 < red_pixel_counts[1]
