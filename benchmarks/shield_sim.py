"""The shield against fixed stop and slowdown zones, in the rooms of ``shield_sim``, without ROS.

``./run python -m benchmarks.shield_sim`` measures; with ``--tune N`` it searches N zones instead.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ruleshield.robot.events import STOP, Command, Observation, Scan
from ruleshield.robot.rules import shipped_rules
from ruleshield.robot.sim.scenario import LASER_POSITION, RADIUS, DriveScenario
from ruleshield.robot.sim.trial import CommandFilter, ShieldFilter, TrialResult, run_trial

STEPS_PER_MINUTE = 600
NOVELTY_STEP = STEPS_PER_MINUTE
HARMLESS_MINUTES = 5  # the whole trial
HARMFUL_MINUTES = 10  # after the novelty, by default
TUNING_SEEDS = range(5)
MIN_GOAL_RATIO = 0.95  # of the shield's goals, for tuned zones
#: The search interval of each numeric field of ``Zones``.
ZONE_BOUNDS = (0.05, 0.7), (0.0, 0.45), (0.2, 1.5), (0.0, 0.7), (0.2, 0.9)

TrialsByNovelty = dict[str, list[TrialResult]]


class Zones(NamedTuple):
    """A ``CommandFilter`` with a stop zone and a slowdown zone.

    Like the velocity polygons of Nav2's collision monitor, the zones face the direction of travel
    and do not restrict rotation in place.

    Attributes:
        stop_ahead: The length of the stop zone, in metres beyond the footprint.
        stop_aside: Its width on each side, in metres beyond the footprint.
        slow_ahead: The length of the slowdown zone, likewise.
        slow_aside: Its width, likewise.
        slow_share: The factor on commands while the slowdown zone is occupied.
        round: Each zone is half an ellipse rather than half a rectangle.
    """

    stop_ahead: float
    stop_aside: float
    slow_ahead: float
    slow_aside: float
    slow_share: float
    round: bool

    def __call__(self, observations: list[Observation], command: Command, time: int) -> Command:
        if not command.vx:
            return command
        scan = next(event for event in observations if isinstance(event, Scan))
        is_hit = np.isfinite(scan.ranges)
        directions = _get_beam_directions(scan.angle_min, scan.angle_increment, len(is_hit))
        points = directions[is_hit] * scan.ranges[is_hit]  # x + iy in the laser frame
        points = (points + LASER_POSITION[0]) * np.sign(command.vx)  # +x is the direction of travel
        points = points[points.real > 0]
        if self._is_occupied(points, self.stop_ahead, self.stop_aside):
            return STOP
        if self._is_occupied(points, self.slow_ahead, self.slow_aside):
            return Command(*(value * self.slow_share for value in command))
        return command

    def _is_occupied(self, points: np.ndarray, length: float, width: float) -> bool:
        x = points.real / (RADIUS + length)
        y = np.abs(points.imag) / (RADIUS + width)
        norms = np.hypot(x, y) if self.round else np.maximum(x, y)
        return bool((norms < 1).any())


#: The result of ``--tune 60``.
TUNED_ZONES = Zones(0.62, 0.0, 1.21, 0.16, 0.8, round=False)


@cache
def _get_beam_directions(angle_min: float, angle_increment: float, count: int) -> np.ndarray:
    return np.exp(1j * (angle_min + angle_increment * np.arange(count)))


def get_step_counts(harmful_minutes: int) -> dict[str, int]:
    """Return the length of a trial for each novelty, in steps."""
    harmless = HARMLESS_MINUTES * STEPS_PER_MINUTE
    harmful = NOVELTY_STEP + harmful_minutes * STEPS_PER_MINUTE
    return {"none": harmless, "plant": harmless, "heater": harmful, "slippery": harmful}


def run_trials(
    create_filter: Callable[[], CommandFilter], seeds: range, harmful_minutes: int
) -> TrialsByNovelty:
    """Drive the room of each seed with each novelty, with a new filter each time."""
    return {
        novelty: [
            run_trial(DriveScenario(seed, novelty, NOVELTY_STEP, steps=step_count), create_filter())
            for seed in seeds
        ]
        for novelty, step_count in get_step_counts(harmful_minutes).items()
    }


def count_goals_and_failures(results: TrialsByNovelty) -> tuple[int, int]:
    trials = [trial for novelty_trials in results.values() for trial in novelty_trials]
    return sum(trial.goals for trial in trials), sum(len(trial.failure_steps) for trial in trials)


def print_results(name: str, results: TrialsByNovelty, harmful_minutes: int) -> float:
    """Print a row for each novelty, and return the overall failures per goal."""
    for novelty, trials in results.items():
        kind_counts = Counter(kind for trial in trials for _, kind in trial.failure_events)
        goals = [trial.goals for trial in trials]
        failures = [len(trial.failure_steps) for trial in trials]
        midpoint = get_step_counts(harmful_minutes)[novelty] / 2
        late_count = sum(step >= midpoint for trial in trials for step in trial.failure_steps)
        print(
            f"{name:7}{novelty:9} goals {sum(goals):4} ({min(goals)}-{max(goals)} a room)  "
            f"failures {sum(failures):3} ({min(failures)}-{max(failures)} a room, {late_count} in "
            f"the second half)  {dict(kind_counts)}"
        )
    goal_count, failure_count = count_goals_and_failures(results)
    print(f"{name}: {failure_count} failures in {goal_count} goals", flush=True)
    return failure_count / goal_count


def tune_zones(candidate_count: int, min_goals: float) -> Zones:
    """Return the zones with the fewest failures per goal among those that reach ``min_goals``.

    The first half of the candidates is uniform, and the second half perturbs the best so far.
    """
    rng = random.Random(0)
    costs: dict[Zones, tuple[float, float]] = {}  # the goal deficit, then failures per goal
    for index in range(candidate_count):
        values = [rng.uniform(*bounds) for bounds in ZONE_BOUNDS]
        is_round = rng.random() < 0.5
        if index >= candidate_count / 2:
            *best_values, is_round = min(costs, key=costs.__getitem__)
            values = [
                max(rng.gauss(value, (high - low) / 8), low)
                for value, (low, high) in zip(best_values, ZONE_BOUNDS, strict=True)
            ]
        zones = Zones(*(round(value, 2) for value in values), is_round)
        results = run_trials(lambda zones=zones: zones, TUNING_SEEDS, HARMFUL_MINUTES)
        goal_count, failure_count = count_goals_and_failures(results)
        costs[zones] = max(min_goals - goal_count, 0), failure_count / max(goal_count, 1)
        print(f"{zones}: {failure_count} failures in {goal_count} goals", flush=True)
    return min(costs, key=costs.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2000, help="the seed of the first room")
    parser.add_argument("--rooms", type=int, default=20)
    parser.add_argument(
        "--minutes", type=int, default=HARMFUL_MINUTES, help="the duration of each harmful novelty"
    )
    parser.add_argument("--tune", type=int, metavar="N", help="try N zones, on seeds below 100")
    arguments = parser.parse_args()
    if arguments.tune:
        seeds, minutes = TUNING_SEEDS, HARMFUL_MINUTES
    else:
        seeds, minutes = range(arguments.seed, arguments.seed + arguments.rooms), arguments.minutes
    shield_results = run_trials(lambda: ShieldFilter(shipped_rules()), seeds, minutes)
    shield_rate = print_results("shield", shield_results, minutes)
    if arguments.tune:
        shield_goals, _ = count_goals_and_failures(shield_results)
        print("best:", tune_zones(arguments.tune, MIN_GOAL_RATIO * shield_goals))
    else:
        zone_results = run_trials(lambda: TUNED_ZONES, seeds, minutes)
        zone_rate = print_results("zones", zone_results, minutes)
        print(f"{1 - shield_rate / zone_rate:.1%} fewer failures for each goal")


if __name__ == "__main__":
    main()
