"""Mario: training throughput, pixel detector accuracy, and credit assignment for deaths."""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise, repeat
from statistics import fmean
from typing import TYPE_CHECKING, Any

from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from benchmarks.timing import measure_cpu_time
from benchmarks.trainers import build_config, build_trainer, disable_evaluation, train_steps

if TYPE_CHECKING:
    from ruleshield.agents.dqn.settings import LearnerSettings
    from ruleshield.training.trainer import Trainer

SEED = 100
ROUND_COUNT = 5
FRAMES_PER_LEVEL = 1000
DEATHS_PER_LEVEL = 10
EMULATOR_RESET_INTERVAL = 100  # steps
SURVIVAL_MARGIN = 3  # steps past the original death that an escape must survive
MAX_AIRBORNE_STEPS = 20  # further steps within which it must land

#: Runs the given number of environment steps.
StepFunction = Callable[[int], Any]


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    return [
        measure_relational_training(),
        *measure_cnn_training(),
        *measure_pixel_detector(),
        *measure_credit_assignment(),
    ]


def build_mario_trainer(overrides: dict[str, Any]) -> "Trainer":
    trainer = build_trainer(build_config({"domain": "mario", "seed": SEED, **overrides}))
    disable_evaluation(trainer)
    return trainer


def measure_step_rates(
    warm_up_steps: int, steps_per_round: int, *step_functions: StepFunction
) -> list[float]:
    """Return the steps per CPU second of each function, over interleaved rounds."""
    for run_steps in step_functions:
        run_steps(warm_up_steps)
    cpu_times = [0.0] * len(step_functions)
    for _ in range(ROUND_COUNT):
        for index, run_steps in enumerate(step_functions):
            cpu_times[index] += measure_cpu_time(run_steps, steps_per_round)
    return [ROUND_COUNT * steps_per_round / cpu_time for cpu_time in cpu_times]


def measure_relational_training() -> BenchmarkResult:
    from ruleshield.envs.mario.env import ACTIONS, import_emulator_class
    from ruleshield.envs.mario.frame_state import FRAME_SKIP

    emulator, rng = import_emulator_class()(target=(1, 1)), random.Random(SEED)

    def step_emulator(step_count: int) -> None:
        for step in range(step_count):
            if step % EMULATOR_RESET_INTERVAL == 0:
                emulator.reset()
            for buttons in repeat(rng.choice([*ACTIONS.values()]), FRAME_SKIP):
                emulator._frame_advance(buttons)

    step_trainer = partial(train_steps, build_mario_trainer({}))
    rate, emulator_rate = measure_step_rates(300, 800, step_trainer, step_emulator)
    name = "relational training: steps/s, beside the bare emulator"
    return check_minimum(name, rate, 0.8, emulator_rate)


def measure_cnn_training() -> Iterator[BenchmarkResult]:
    import torch

    torch.set_num_threads(1)
    for update_interval in (4, 1):
        overrides = {"env.input": "frames", "learner.update_every": update_interval}
        trainer = build_mario_trainer(overrides)
        settings = trainer.agent.settings.learner
        rate, sb3_rate = measure_step_rates(
            settings.warm_up + 12,
            30 * update_interval,
            partial(train_steps, trainer),
            build_sb3_step_function(settings),
        )
        name = f"CNN, 1 update to {update_interval}: steps/s, shield on, beside SB3"
        yield check_minimum(name, rate, 2, sb3_rate)


def build_sb3_step_function(settings: "LearnerSettings") -> StepFunction:
    """Build SB3's DQN with the same environment, frames, layers, batch size and update ratio."""
    from gymnasium.wrappers import TransformObservation
    from stable_baselines3 import DQN
    from stable_baselines3.common.logger import Logger

    from ruleshield.envs.mario.env import MarioEnv

    env = MarioEnv(1, ("frames",))
    frame_env = TransformObservation(
        env, lambda observation: observation["frames"], env.observation_space["frames"]
    )
    model = DQN(
        "CnnPolicy",
        frame_env,
        buffer_size=5000,
        learning_starts=settings.warm_up,
        batch_size=settings.batch,
        train_freq=settings.update_every,
        target_update_interval=settings.target_every * settings.update_every,
        exploration_initial_eps=0.5,
        exploration_final_eps=0.5,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        seed=SEED,
        device="cpu",
    )
    model.set_logger(Logger(None, []))  # the default logger creates a directory at each call
    return partial(model.learn, reset_num_timesteps=False)


def measure_pixel_detector() -> Iterator[BenchmarkResult]:
    """Score the pixel detector against the RAM detector, and time it."""
    from ruleshield.envs.mario.detector_evaluation import compute_f1_score, count_detection_matches
    from ruleshield.envs.mario.detector_training import STAGES, collect_frames, load_detector
    from ruleshield.envs.mario.scene_builder import build_scene

    detector, total_counts, frame_times = load_detector(), Counter(), []
    for stage in STAGES:
        frames = list(collect_frames(stage, SEED, FRAMES_PER_LEVEL))
        counts = count_detection_matches(detector, frames)
        total_counts += counts
        yield check_minimum(f"pixels: F1 against RAM on 1-{stage}", compute_f1_score(counts), 0.95)
        start_time = time.process_time()
        for previous, current in pairwise(detector.detect_frame(frame.screen) for frame in frames):
            build_scene(previous, current, jump_held=False)
        frame_times.append((time.process_time() - start_time) / len(frames))
    f1_without_terrain = compute_f1_score(total_counts, ("block", "pit"))
    yield check_minimum("pixels: F1 without blocks and pits", f1_without_terrain, 0.95)
    yield check_maximum("pixels to scene, on the slowest level: ms", 1000 * max(frame_times), 1)


def measure_credit_assignment() -> Iterator[BenchmarkResult]:
    """Compare the steps blamed for an untrained agent's deaths with ground truth from rewinding."""
    from ruleshield.envs.perception_env import Level

    trainer, scores = build_mario_trainer({}), []
    for novelty in ("", "1-2", "1-3", "1-4"):
        trainer.set_level(Level(novelty, SEED))
        disable_evaluation(trainer)
        for _ in range(DEATHS_PER_LEVEL):
            states, blamed_steps = train_until_death(trainer)
            avoidable_step = find_last_avoidable_step(trainer.env.simulator.env.game, states)
            scores.append(score_credit_assignment(avoidable_step, len(states) - 1, blamed_steps))
    last_step_rate, last_steps_rate, exact_rate, in_time_rate = map(
        fmean, zip(*scores, strict=True)
    )
    comparisons = (
        ("at their last chance", exact_rate, "the last action", last_step_rate),
        ("then or earlier", in_time_rate, "the last action", last_step_rate),
        ("at their last chance", exact_rate, "as many of the last steps", last_steps_rate),
    )
    for criterion, rate, baseline, baseline_rate in comparisons:
        name = f"deaths blamed {criterion}, beside blaming {baseline}"
        yield BenchmarkResult(name, rate, baseline_rate, None, "> peer", rate > baseline_rate)


def score_credit_assignment(
    last_avoidable_step: int, final_step: int, blamed_steps: list[int]
) -> tuple[bool, bool, bool, bool]:
    """Score the credit assignment of one death, and two baselines.

    Args:
        chance: The last step at which another action avoids the death.
        last: The final step of the episode.
        blamed: The steps that the agent labelled as causes.

    Returns:
        Whether the last avoidable step is the final step; is among as many final steps as were
        blamed; is a blamed step; and is at or after some blamed step.
    """
    is_in_time = any(step <= last_avoidable_step for step in blamed_steps)
    return (
        last_avoidable_step == final_step,
        final_step - last_avoidable_step < len(blamed_steps),
        last_avoidable_step in blamed_steps,
        is_in_time,
    )


def train_until_death(trainer: "Trainer") -> tuple[list[Any], list[int]]:
    """Return the emulator state before each step of a fatal episode, and the blamed steps."""
    states, step_relations = [], []
    while True:
        episode = trainer.step()
        if not episode:
            states.append(trainer.env.simulator.env.game.dump_state())
            step_relations.append(trainer.agent._observation.relations)
        elif episode.failures:
            break
        else:
            states, step_relations = [], []
    examples = trainer.agent.adaptive_shield.history[-len(step_relations) :]
    blamed_ids = {id(example.relations) for example in examples if example.failed}
    blamed_steps = [
        step for step, relations in enumerate(step_relations) if id(relations) in blamed_ids
    ]
    return states, blamed_steps


def find_last_avoidable_step(emulator: Any, states: list[Any]) -> int:
    """Return the index of the last of ``states`` from which Mario can survive, or else 0."""
    final_step = len(states) - 1
    for step in range(final_step, 0, -1):
        if can_escape(emulator, states[step], final_step - step + SURVIVAL_MARGIN):
            return step
    return 0


def can_escape(emulator: Any, state: Any, min_steps: int) -> bool:
    """Try each constant action from ``state``, and some sequences of two actions."""
    from ruleshield.envs.mario.env import ACTIONS

    plans = [([], action) for action in ACTIONS]  # a prefix, then an action that is repeated
    plans += [([first], "run_jump") for first in ("run", "back")]
    plans += [(["run_jump"] * count, action) for count in (1, 3) for action in ("run", "back")]
    for prefix, repeated_action in plans:
        actions = chain(prefix, repeat(repeated_action, min_steps + MAX_AIRBORNE_STEPS))
        if survives_inputs(emulator, state, map(ACTIONS.get, actions), min_steps):
            return True
    return False


def survives_inputs(emulator: Any, state: Any, inputs: Iterator[Any], min_steps: int) -> bool:
    """Return whether Mario reaches the flag, or is on the ground after ``min_steps`` or more."""
    from ruleshield.envs.mario.frame_state import FRAME_SKIP
    from ruleshield.envs.mario.ram_detector import read_ram

    emulator.load_state(state)
    for step, buttons in enumerate(inputs):
        for _ in range(FRAME_SKIP):
            _, _, is_done, _, info = emulator.step(buttons)
            if is_done:
                return info["flag_get"]
            if step >= min_steps and read_ram(emulator.ram.tobytes()).motion.grounded:
                return True
    return False
