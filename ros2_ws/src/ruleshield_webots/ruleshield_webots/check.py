"""A driver plugin that tests the devices, motions and reset, prints the results and quits."""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from ruleshield.envs.nao.motion import SONAR_STOP_RANGE
from ruleshield.envs.nao.room import ACTIONS, PAPER_ROOM, generate_room
from ruleshield.envs.nao.sensors import Readings, detect_objects
from ruleshield_webots.episode import HEADING_TOLERANCE, STRIDE_LENGTH, EpisodeController
from ruleshield_webots.plugin import exit_on_error

_SONAR_TOLERANCE = 0.06  # metres
_RESET_TOLERANCE = 0.05  # metres


class CheckResult(NamedTuple):
    """Whether a check has passed, and what it measured."""

    passed: bool
    description: str


#: Yields None to wait for a time step, and the result of each check.
CheckCoroutine = Generator[CheckResult | None, None, None]


def run_checks(controller: EpisodeController) -> CheckCoroutine:
    """Run all checks on ``controller``, the fastest first."""
    nao = controller.nao
    initial_ball_positions = controller.get_ball_positions()
    yield CheckResult(True, "all devices and motion files are present")

    readings, _ = yield from controller.reset(PAPER_ROOM)
    yield _check_detection(readings, "blue")
    sonar_error = abs(readings["sonar"].min() - SONAR_STOP_RANGE)
    yield CheckResult(sonar_error < _SONAR_TOLERANCE, f"the sonars read {readings['sonar']} m")

    yield from controller.turn_to_heading(-math.pi / 2)
    x, y, heading = nao.pose
    is_turned = abs(heading + math.pi / 2) < HEADING_TOLERANCE
    yield CheckResult(is_turned, f"a right turn ended at {math.degrees(heading):.0f}°")

    yield from nao.play_motion("Forwards")
    distance = math.dist((x, y), nao.pose[:2])
    is_full_stride = STRIDE_LENGTH * 0.7 < distance < STRIDE_LENGTH * 1.5
    yield CheckResult(is_full_stride, f"one stride covered {distance:.3f} m")

    other_room = generate_room("swapped-colours", 0)
    readings, _ = yield from controller.reset(other_room)
    yield _check_detection(
        readings, other_room.get_colour(other_room.get_cell_ahead(other_room.start))
    )

    yield from controller.reset(PAPER_ROOM)
    for action in PAPER_ROOM.routes[None]:
        readings, outcome = yield from controller.step(action)
        pose = readings["odometry"].round(2)
        yield CheckResult(not outcome.failed, f"{ACTIONS[action]} ended at {pose}")
    yield _check_detection(readings, "green")
    yield CheckResult(controller.fall_count == 0, f"the robot fell {controller.fall_count} times")

    yield from controller.reset(PAPER_ROOM)
    robot_error = np.abs(nao.pose[:2]).max()
    ball_error = np.abs(controller.get_ball_positions() - initial_ball_positions).max()
    position_error = max(robot_error, ball_error)
    yield CheckResult(
        nao.is_upright and position_error < _RESET_TOLERANCE,
        f"a reset restored the robot and the balls to within {position_error:.3f} m",
    )


def _check_detection(readings: Readings, expected_colour: str) -> CheckResult:
    colours = [obj.kind for obj in detect_objects(readings).objects]
    description = f"the camera detected {', '.join(colours) or 'nothing'}"
    return CheckResult(expected_colour in colours, f"{description}, expected {expected_colour}")


class SelfCheck:
    """The plugin of check.urdf. Webots exits with status 1 if any check fails."""

    def init(self, webots_node: Any, properties: dict[str, str]) -> None:
        self._robot = webots_node.robot
        self._failure_count = 0
        with exit_on_error(self._robot):
            self._checks: CheckCoroutine | None = run_checks(EpisodeController(self._robot))

    def step(self) -> None:
        if self._checks is None:
            return
        with exit_on_error(self._robot):
            for result in self._checks:
                if result is None:
                    return  # the generator resumes at the next time step
                if not result.passed:
                    self._failure_count += 1
                print(f"{'ok    ' if result.passed else 'FAILED'} {result.description}", flush=True)
            self._checks = None
            print(f"{self._failure_count or 'No'} checks failed.", flush=True)
            self._robot.simulationQuit(int(self._failure_count > 0))

    def stop(self) -> None:
        """Do nothing. The driver requires this method."""
