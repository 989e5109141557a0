"""Training throughput against Stable-Baselines3 and SBX, shield latency, and graph throughput."""

import argparse
import json
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from benchmarks.timing import measure_cpu_time
from benchmarks.trainers import build_config, build_trainer, train_steps

SEED = 100
ROUND_COUNT = 5  # after one warm-up round
STEPS_PER_ROUND = 4096
SBX_REQUIREMENT = "sbx-rl==0.28.0"
SBX_GRADIENT_STEPS = (32, 256)  # SBX is fastest with many updates in one call
RULE_TRAINING_STEPS = 10_000
SCENE_COUNT = 20_000
SCENES_PER_CHUNK = 1000
GRAPH_STEPS = 30_000

#: Trains for the given number of steps, and returns their CPU seconds.
TimedTrainer = Callable[[int], float]


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    results = []
    for domain in ("crossroad", "frozenlake"):
        for update_interval in (1, 4):
            results += measure_throughput(domain, update_interval)
    return [*results, *measure_shield_latency(), measure_graph_throughput()]


def measure_throughput(domain: str, update_interval: int) -> list[BenchmarkResult]:
    """Compare steps per CPU second, with one gradient update every ``update_interval`` steps."""
    from benchmarks.peers import build_sb3_dqn

    overrides = {"domain": domain, "seed": SEED, "learner.update_every": update_interval}
    config = build_config(overrides)
    with ExitStack() as stack:
        sbx_trainers = [
            stack.enter_context(start_sbx_trainer(overrides, gradient_steps))
            for gradient_steps in SBX_GRADIENT_STEPS
        ]
        train_rdq = partial(train_steps, build_trainer(config))
        train_sb3 = partial(build_sb3_dqn(config).learn, reset_num_timesteps=False)
        rate, sb3_rate, *sbx_rates = measure_step_rates(
            partial(measure_cpu_time, train_rdq),
            partial(measure_cpu_time, train_sb3),
            *sbx_trainers,
        )
    name = f"{domain}, 1 update to {update_interval}: steps/s on a core, shield on, beside"
    return [
        check_minimum(f"{name} SB3 DQN", rate, 3, sb3_rate),
        check_minimum(f"{name} SBX DQN", rate, 2, max(sbx_rates)),
    ]


def measure_step_rates(*trainers: TimedTrainer) -> list[float]:
    """Return the median steps per CPU second of each trainer, over interleaved rounds."""
    _, *rounds = [[train(STEPS_PER_ROUND) for train in trainers] for _ in range(1 + ROUND_COUNT)]
    return [STEPS_PER_ROUND / median(cpu_times) for cpu_times in zip(*rounds, strict=True)]


@contextmanager
def start_sbx_trainer(overrides: dict[str, Any], gradient_steps: int) -> Iterator[TimedTrainer]:
    """Run SBX in a separate virtual environment, which the first call installs (600 MB)."""
    environment = Path(sys.prefix).with_name("sbx")
    python, installed_marker = environment / "bin" / "python", environment / SBX_REQUIREMENT
    if not installed_marker.exists():
        venv.create(environment, system_site_packages=True, with_pip=True)
        install_command = [python, "-m", "pip", "install", "-q", SBX_REQUIREMENT]
        subprocess.run(install_command, stdout=sys.stderr, check=True)
        installed_marker.touch()
    command = [python, "-m", "benchmarks.peers", json.dumps(overrides), str(gradient_steps)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

        def train_sbx(step_count: int) -> float:
            print(step_count, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield train_sbx


def measure_shield_latency() -> list[BenchmarkResult]:
    """Time a newly compiled shield of Crossroad's learned rules on scenes of an unseen level."""
    from ruleshield.envs.perception_env import Level
    from ruleshield.rules.shield import Shield

    trainer = build_trainer(build_config({"seed": SEED}))
    train_steps(trainer, RULE_TRAINING_STEPS)
    adaptive_shield = trainer.agent.adaptive_shield
    shield = Shield(adaptive_shield.rules)
    trainer.set_level(Level("random-speeds", SEED))
    scenes = []
    while len(scenes) < SCENE_COUNT:
        trainer.step()
        if trainer.percept:
            scenes.append(trainer.percept.scene)
    check_times, total_times = [], []
    for offset in range(0, SCENE_COUNT, SCENES_PER_CHUNK):
        chunk = scenes[offset : offset + SCENES_PER_CHUNK]
        start_time = time.perf_counter()
        relations = list(map(adaptive_shield.extract_relations, chunk))
        check_start_time = time.perf_counter()
        list(map(shield.compute_forbidden_mask, relations))
        end_time = time.perf_counter()
        check_times.append(end_time - check_start_time)
        total_times.append(end_time - start_time)
    # The median over chunks excludes those with a garbage collection.
    check_us = median(check_times) / SCENES_PER_CHUNK * 1e6
    total_us = median(total_times) / SCENES_PER_CHUNK * 1e6
    total_name = "shield check with relating the scene: µs"
    return [
        check_maximum("shield check: µs", check_us, 5),
        BenchmarkResult(total_name, total_us, None, None, "none", True),
    ]


def measure_graph_throughput() -> BenchmarkResult:
    """Time a run through the ``rdq`` graph, including evaluations, checkpoint and report."""
    from ruleshield_nodes.runtime.graph_runner import start_graph

    with TemporaryDirectory() as directory:
        values = {"out": directory, "steps": GRAPH_STEPS, "seed": SEED, "learner.update_every": 4}
        with start_graph("rdq", values, []) as runtime:
            start_time = time.perf_counter()
            runtime.run()
            rate = GRAPH_STEPS / (time.perf_counter() - start_time)
    return check_minimum("one-process graph, 1 update to 4: steps/s", rate, 2000)
