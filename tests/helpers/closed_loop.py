"""A ray-cast world of boxes, and a base with latency that the velocity shield controls."""

import cmath
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from helpers.shield_harness import ShieldHarness, make_placement

from ruleshield.robot.events import SECOND, STOP, Cloud, Command, Odometry, Placement, Scan, Tick

TIME_STEP = 0.05  # seconds between commands; sensors report at every second step
SUBSTEP_COUNT = 5


class Box(NamedTuple):
    x_min: float
    x_max: float
    y_min: float
    y_max: float
    z_min: float = 0.0
    z_max: float = 2.0

    def measure_distance(self, point):
        dx = max(self.x_min - point.real, 0, point.real - self.x_max)
        dy = max(self.y_min - point.imag, 0, point.imag - self.y_max)
        return math.hypot(dx, dy)


def make_wall(x):
    return Box(x, x + 0.2, -20, 20)


def make_post(centre, half_width=0.05):
    x, y = centre.real, centre.imag
    return Box(x - half_width, x + half_width, y - half_width, y + half_width)


def cast_rays(boxes, origin, directions):
    """Return the distance along each of the unit ``directions`` to a box or to the floor."""
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = np.where(directions[:, 2] < -1e-9, -origin[2] / directions[:, 2], np.inf)
        for box in boxes:
            crossings = (np.reshape(box, (3, 2)).T[:, None] - origin) / directions
            entries, exits = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
            is_hit = (entries <= exits) & (entries > 0)
            distances = np.where(is_hit, np.minimum(distances, entries), distances)
    return distances


@dataclass
class Lidar:
    """A planar scanner ``height`` above the floor, pitched down by ``pitch`` radians."""

    range_min: float = 0.05
    range_max: float = 10.0
    span: float = math.tau
    beam_count: int = 360
    too_close: float = 0.0
    no_echo: float = math.inf
    noise: float = 0.0
    height: float = 0.3
    pitch: float = 0.0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    settings = ()

    def measure_world(self, boxes, position, heading):
        increment = self.span / self.beam_count
        first_angle = (increment - self.span) / 2
        directions = np.exp(1j * (first_angle + increment * np.arange(self.beam_count)))
        directions = np.c_[directions.real, directions.imag, np.zeros(self.beam_count)]
        ranges = self.cast_from_mount(boxes, position, heading, directions)
        is_too_close, is_too_far = ranges < self.range_min, ranges > self.range_max
        ranges = ranges + self.rng.normal(0, self.noise, len(ranges))
        ranges = np.where(is_too_close, self.too_close, np.where(is_too_far, self.no_echo, ranges))
        fan = first_angle, increment, self.range_min, self.range_max
        return Scan("scan", 0, "sensor", *fan, ranges.astype(np.float32))

    def cast_from_mount(self, boxes, position, heading, directions):
        x, y, z = directions.T
        cosine, sine = math.cos(self.pitch), math.sin(self.pitch)
        horizontal = (x * cosine + z * sine + 1j * y) * heading
        rotated = np.c_[horizontal.real, horizontal.imag, z * cosine - x * sine]
        return cast_rays(boxes, np.array([position.real, position.imag, self.height]), rotated)


@dataclass
class DepthCamera(Lidar):
    """A pinhole camera of 87° by 58°. It drops each point whose depth is out of range."""

    range_min: float = 0.6
    range_max: float = 6.0
    settings = (("topics__scans", ()), ("topics__clouds", ("cloud",)))

    def measure_world(self, boxes, position, heading):
        y, z = np.meshgrid(np.linspace(-0.95, 0.95, 96), np.linspace(-0.55, 0.55, 48))
        directions = np.c_[np.ones(y.size), y.ravel(), z.ravel()]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        ranges = self.cast_from_mount(boxes, position, heading, directions)
        depths = ranges * directions[:, 0]
        ranges = np.where((depths >= self.range_min) & (depths <= self.range_max), ranges, np.nan)
        ranges = ranges + self.rng.normal(0, self.noise, len(ranges))
        return Cloud("cloud", 0, "sensor", (directions * ranges[:, None]).astype(np.float32))


class Simulation:
    """A round base that acts ``latency`` seconds late, and brakes along its curve.

    Attributes:
        turns_at_once: The turn rate follows its command at 3 rad/s², and so leaves the curve.
        corrupt_reading: Replaces each reading. A result of None drops it.
        min_gap: The least distance so far between the outline and a box.
    """

    def __init__(
        self,
        boxes,
        sensor=None,
        rules=None,
        latency=0.2,
        base_height=0.0,
        has_odometry=True,
        **settings,
    ):
        self.boxes, self.sensor = list(boxes), sensor or Lidar()
        self.radius = 0.0 if "footprint" in settings else settings.pop("radius", 0.25)
        self.robot = ShieldHarness(
            rules, radius=self.radius, **dict(self.sensor.settings), **settings
        )
        self.shield = self.robot.shield
        half_pitch = self.sensor.pitch / 2
        orientation = (0.0, math.sin(half_pitch), 0.0, math.cos(half_pitch))
        mount = Placement((0.0, 0.0, self.sensor.height - base_height), orientation)
        self.robot.send_transform(mount, child="sensor")
        if base_height:
            self.robot.send_transform(
                make_placement(z=base_height), child="base_link", parent="base_footprint"
            )
        self.position, self.heading, self.velocity = 0j, 1 + 0j, np.zeros(3)
        self.corrupt_reading = lambda reading: reading
        self.turns_at_once, self.odometry_origin = False, 0j
        self.min_gap, self.max_speed = math.inf, 0.0
        self._has_odometry, self._step_count = has_odometry, 0
        self._pending_commands = deque([STOP] * round(latency / TIME_STEP))

    @property
    def speed(self):
        return math.hypot(*self.velocity[:2])

    @property
    def reason(self):
        return self.shield.decision.reason

    def send_command(self, command, duration):
        """Send ``command`` for ``duration`` seconds, or no command if it is None."""
        for _ in range(round(duration / TIME_STEP)):
            self._send_readings()
            self.robot.send_event(command or Tick())
            self._pending_commands.append(self.shield.driven)
            self._move_base(self._pending_commands.popleft())
            self.robot.time += round(TIME_STEP * SECOND)
            self._step_count += 1
        return self

    def _send_readings(self):
        if self._has_odometry:
            position = self.position - self.odometry_origin
            pose = make_placement(position.real, position.imag, cmath.phase(self.heading))
            self.robot.send_event(Odometry("odom", self.robot.time, pose))
        if self._step_count % 2 == 0:
            reading = self.sensor.measure_world(self.boxes, self.position, self.heading)
            if (reading := self.corrupt_reading(reading)) is not None:
                self.robot.send_event(reading._replace(stamp=self.robot.time))

    def _move_base(self, command: Command):
        """Approach ``command`` at the shield's ``braking``, with all axes in proportion."""
        duration = TIME_STEP / SUBSTEP_COUNT
        max_change = self.shield.settings.braking * duration
        for _ in range(SUBSTEP_COUNT):
            error = np.array(command[:3]) - self.velocity
            change = error * max_change / max(math.hypot(*error[:2]), max_change)
            if self.turns_at_once:
                change[2] = np.clip(error[2], -3 * duration, 3 * duration)
            self.velocity += change
            self.heading *= cmath.rect(1, self.velocity[2] * duration)
            self.position += complex(*self.velocity[:2]) * self.heading * duration
            gaps = (box.measure_distance(self.position) - self.radius for box in self.boxes)
            self.min_gap = min((self.min_gap, *gaps))
            self.max_speed = max(self.max_speed, self.speed)
