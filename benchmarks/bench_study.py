"""Wall time of the RDQ paper's 1,100 levels, and time to recover against SB3's DQN and PPO."""

import argparse
import csv
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import RULESHIELD_COMMAND
from benchmarks.result import BenchmarkResult, check_maximum
from benchmarks.trainers import build_trainer
from ruleshield.config import apply_overrides
from ruleshield.envs.perception_env import Level
from ruleshield.studies.executors import ExecutorSettings
from ruleshield.studies.jobs import Job, JobOutput
from ruleshield.studies.protocols.novelty.trials import pretrain_until_solved
from ruleshield.studies.scheduler import run_jobs
from ruleshield.studies.spec import LEVELS_PER_SEED, StudyCondition, build_study_spec

STUDY_PATH = Path(__file__).parent.parent / "studies" / "paper.yaml"
WORKER_COUNT = 2
PEER_NAMES = {"dqn": "SB3 DQN", "ppo": "SB3 PPO"}
PEER_LEVELS_PER_NOVELTY = {"crossroad": 2, "frozenlake": 5}
PEER_TIMEOUT = 10.0  # seconds on one level; a peer that has not recovered counts at this
PEER_FINAL_EPSILON = 0.1  # SB3's DQN has no novelty detection, so it must keep exploring


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    conditions = build_study_spec(str(STUDY_PATH), {"agents": [*PEER_NAMES]}, {}).conditions
    with TemporaryDirectory() as directory:
        options = ["--agents=rdq", f"--workers={WORKER_COUNT}", "--out", directory]
        command = [*RULESHIELD_COMMAND, "study", STUDY_PATH, *options]
        start_time = time.perf_counter()
        subprocess.run(command, stdout=sys.stderr, check=True)
        study_time = time.perf_counter() - start_time
        with Path(directory, "levels.csv").open() as file:
            rows = list(csv.DictReader(file))
        jobs = [Job(condition.name, time_peer_recovery, (condition,)) for condition in conditions]
        peer_results = run_jobs(jobs, Path(directory), ExecutorSettings(workers=WORKER_COUNT))
    peer_results.raise_for_errors()

    name = f"rdq's study of {len(rows):,} levels on {WORKER_COUNT} cores: s"
    results = [check_maximum(name, study_time, 600)]
    recovery_times = {
        (row["domain"], Level(row["novelty"], int(row["level"]))): float(row["seconds"])
        for row in rows
    }
    for condition in conditions:
        levels, peer_name = list_peer_levels(condition), PEER_NAMES[condition.agent]
        total_time = sum(recovery_times[condition.domain, level] for level in levels)
        peer_time = peer_results.results[condition.name]
        name = f"{condition.domain}: s to recover on {len(levels)} levels, beside {peer_name}"
        results.append(check_maximum(name, total_time, 1 / 20, peer_time))
    return results


def list_peer_levels(condition: StudyCondition) -> list[Level]:
    first_number = condition.config.seed * LEVELS_PER_SEED
    numbers = range(first_number, first_number + PEER_LEVELS_PER_NOVELTY[condition.domain])
    return [Level(novelty, number) for novelty in condition.novelties for number in numbers]


def time_peer_recovery(condition: StudyCondition) -> JobOutput:
    """Return the total seconds that a peer takes to recover on ``list_peer_levels``."""
    from benchmarks.peers import Sb3DqnAgent

    trainer = build_trainer(condition.config)
    if condition.agent == "dqn":
        config = apply_overrides(condition.config, {"exploration.end": PEER_FINAL_EPSILON})
        trainer.agent = Sb3DqnAgent(config, trainer.agent.adaptive_shield)
    pretrain_until_solved(trainer, condition.config.base_steps)
    pretrained_state, total_time = trainer.state_dict(), 0.0
    for level in list_peer_levels(condition):
        trainer.load_state_dict(pretrained_state)
        trainer.set_level(level)
        while trainer.metrics.is_recovering and trainer.metrics.seconds < PEER_TIMEOUT:
            trainer.step()
        total_time += trainer.metrics.seconds
    return JobOutput(total_time)
