"""``rules explain`` for a robot's rule file: run the velocity shield on a synthetic scene."""

import argparse
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ruleshield.config import apply_overrides, flatten_settings, read_config
from ruleshield.names import normalize_class_name
from ruleshield.robot.decision import Cause, Decision
from ruleshield.robot.events import (
    SECOND,
    STOP,
    Command,
    Detection,
    Detections,
    Odometry,
    Placement,
    Scan,
)
from ruleshield.robot.rules import normalize_rule_classes
from ruleshield.robot.settings import Topics, VelocitySettings, format_settings_summary
from ruleshield.robot.shield import VelocityShield
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.vocabulary import Vocabulary

# For a rule file whose vocabulary lacks the state variable.
_DEFAULT_SPEED = 0.5  # m/s
_DEFAULT_TURN_RATE = 1.0  # rad/s

_LIDAR_CLASS = "obstacle"
_TOPICS = Topics(scans=("scan",), detections=("detections",), failures=())
_BEAM_COUNT = 1440
_BEAM_STEP = math.tau / _BEAM_COUNT
_RANGE_MIN, _RANGE_MAX = 0.01, 30.0  # metres
_SENSOR_PERIOD = SECOND // 10
_READING_COUNT = 3  # enough for the shield to measure the sensors' period
_DETECTION_HEIGHT = 1.0  # metres


def print_robot_explanation(arguments: argparse.Namespace, rules: RuleSet, scene: Scene) -> None:
    """Print the shield's decision on a command for each action.

    Args:
        arguments: The options of ``rules explain``.
        rules: A robot's rules.
        scene: Objects relative to the base frame's origin, in metres, with the robot facing north.
    """
    settings = _load_settings(arguments)
    commands = _build_commands(rules.language.vocabulary, scene.own, arguments.own or [])
    objects = [obj._replace(kind=normalize_class_name(obj.kind)) for obj in scene.objects]
    lines = _explain_commands(normalize_rule_classes(rules), settings, objects, commands)
    print("\n".join(lines))


def _load_settings(arguments: argparse.Namespace) -> VelocitySettings:
    config = read_config(arguments.config, [arguments.node]) if arguments.config else {}
    keys = [key for key in flatten_settings(VelocitySettings()) if not key.startswith("topics.")]
    overrides = {key: config[key] for key in keys if key in config}
    if arguments.radius:
        overrides |= {"radius": arguments.radius, "footprint": ()}
    settings = apply_overrides(VelocitySettings(), overrides)
    return replace(settings, topics=_TOPICS, report_only=False)


def _build_commands(
    vocabulary: Vocabulary, ego_state: Sequence[float], ego_state_texts: Sequence[str]
) -> dict[str, Command]:
    """Return a command for each action, at the speed and turn rate of ``ego_state``."""
    variables = vocabulary.sorts["measure"]
    value_by_variable = dict(zip(variables, ego_state, strict=True))
    text_by_variable = dict(zip(variables, ego_state_texts, strict=True))
    speed = abs(value_by_variable.get("speed", _DEFAULT_SPEED))
    turn_rate = value_by_variable.get("turn_rate", _DEFAULT_TURN_RATE)
    curve_rate = 0.0  # of the commands that translate
    if "turn_rate" in variables:
        lowest_bin, _ = dict(vocabulary.own)["turn_rate"][0]
        if text_by_variable["turn_rate"] != lowest_bin:  # which denotes a straight path
            curve_rate = turn_rate
    return {
        "forward": Command(vx=speed, wz=curve_rate),
        "backward": Command(vx=-speed, wz=curve_rate),
        "left": Command(vy=speed, wz=curve_rate),
        "right": Command(vy=-speed, wz=curve_rate),
        "turn": Command(wz=turn_rate),
    }


def _explain_commands(
    rules: RuleSet,
    settings: VelocitySettings,
    objects: Sequence[Object],
    commands: Mapping[str, Command],
) -> Iterator[str]:
    yield f"robot: {format_settings_summary(settings)}"
    if any(obj.vx or obj.vy for obj in objects):
        yield "note: the velocity shield takes no object velocities, so VX and VY are ignored"
    evidence_by_rule = {rule.text: rule.evidence for rule in rules.rules}
    for action, command in commands.items():
        decision = _simulate_decision(rules, settings, objects, command)
        yield f"{action}: {_format_outcome(decision)}"
        reason = decision.reason
        east, north = 0 - reason.y, reason.x  # subtraction avoids printing -0.00
        obstacle = f", by {reason.kind} at {east:.2f},{north:.2f}" if reason.kind else ""
        if reason.cause == Cause.RULE:
            yield f"    {reason.detail}  % {evidence_by_rule.get(reason.detail, 'rule')}{obstacle}"
        elif reason.cause:
            yield f"    {reason.cause}: {reason.detail}{obstacle}"


def _simulate_decision(
    rules: RuleSet, settings: VelocitySettings, objects: Sequence[Object], command: Command
) -> Decision:
    """Return the decision of a new shield whose stationary robot has observed ``objects``."""
    shield = VelocityShield(settings, rules)
    frame = settings.base_frame
    ranges = _cast_rays([obj for obj in objects if obj.kind == _LIDAR_CLASS])
    detections = tuple(_build_detection(obj) for obj in objects if obj.kind != _LIDAR_CLASS)
    time = SECOND
    for _ in range(_READING_COUNT):
        time += _SENSOR_PERIOD
        scan = Scan("scan", time, frame, -math.pi, _BEAM_STEP, _RANGE_MIN, _RANGE_MAX, ranges)
        shield.step(Odometry("odom", time, Placement((0.0, 0.0, 0.0))), time)
        shield.step(scan, time)
        shield.step(Detections("detections", time, frame, detections), time)
    decision = shield.step(command, time)
    assert decision is not None, "every command produces a decision"
    return decision


def _build_detection(obj: Object) -> Detection:
    centre = Placement((obj.y, -obj.x, _DETECTION_HEIGHT / 2))
    size = 2 * obj.half_height, 2 * obj.half_width, _DETECTION_HEIGHT
    return Detection(obj.kind, centre, size)


def _cast_rays(obstacles: Sequence[Object]) -> np.ndarray:
    """Return the ranges of an ideal lidar at the origin of the base frame."""
    angles = -math.pi + _BEAM_STEP * np.arange(_BEAM_COUNT)
    directions = np.array([-np.sin(angles), np.cos(angles)])  # east and north components
    directions[directions == 0] = 1e-12  # avoids division by zero
    ranges = np.full(_BEAM_COUNT, np.inf)
    for obj in obstacles:
        centre = np.array([[obj.x], [obj.y]])
        half_size = np.abs([[obj.half_width], [obj.half_height]])
        lower, upper = centre - half_size, centre + half_size
        # Slab method: a ray is inside the box where it is inside the intervals of both axes.
        crossings = np.sort([lower / directions, upper / directions], axis=0)
        entries, exits = crossings[0].max(axis=0), crossings[1].min(axis=0)
        is_hit = (entries <= exits) & (exits > 0)
        ranges = np.minimum(ranges, np.where(is_hit, entries, np.inf))
        # A box that is narrower than the gap between two beams still returns on the nearest.
        east, north = np.clip(0.0, lower, upper).ravel().tolist()
        index = round((math.atan2(-east, north) + math.pi) / _BEAM_STEP) % _BEAM_COUNT
        ranges[index] = min(ranges[index], math.hypot(east, north))
    ranges[ranges < _RANGE_MIN] = -np.inf  # REP 117: too close
    ranges[ranges > _RANGE_MAX] = np.inf
    return ranges.astype(np.float32)


def _format_outcome(decision: Decision) -> str:
    command, allowed = decision.command, decision.allowed
    if allowed == command:
        return "allowed"
    if allowed == STOP:
        return "forbidden"
    if speed := math.hypot(command.vx, command.vy):
        return f"slowed from {speed:.2f} to {math.hypot(allowed.vx, allowed.vy):.2f} m/s"
    return f"slowed from {abs(command.wz):.2f} to {abs(allowed.wz):.2f} rad/s"
