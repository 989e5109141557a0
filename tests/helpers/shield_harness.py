"""Synthetic readings, and a harness that sends them to a velocity shield on a simulated clock."""

import math
from functools import cache

import numpy as np

from ruleshield.config import apply_overrides
from ruleshield.robot.events import (
    SECOND,
    Command,
    Detection,
    Detections,
    Link,
    Odometry,
    Placement,
    Rules,
    Scan,
    Tick,
    Transforms,
)
from ruleshield.robot.rules import SHIPPED_RULES_PATH, Rulebook
from ruleshield.robot.settings import VelocitySettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.trail import Trail
from ruleshield.rules.serialization import parse_rules

FORWARD = Command(0.3)

_build_rulebook = cache(Rulebook)


@cache
def make_robot_rules(*lines):
    return parse_rules(SHIPPED_RULES_PATH.read_text() + "\n".join(lines), "rules")


def make_placement(x=0.0, y=0.0, yaw=0.0, z=0.0):
    return Placement((x, y, z), (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))


def make_scan(*posts, wall=None, beams=360, first=-math.pi, span=math.tau, rest=np.inf, **fields):
    """Return a scan of thin ``posts`` at complex positions, and of a wall at ``x = wall``."""
    step = span / beams
    directions = np.exp(1j * (first + step * np.arange(beams)))
    ranges = np.full(beams, rest, np.float32)
    if wall is not None:
        facing = directions.real > wall / 9
        ranges[facing] = wall / directions.real[facing]
    for post in posts:
        ranges[np.abs(directions - post / abs(post)).argmin()] = abs(post)
    return Scan("scan", 0, "base_link", first, step, 0.05, 10.0, ranges)._replace(**fields)


class ShieldHarness:
    """A shield with a trail. Keyword arguments are settings, with ``__`` for a dot."""

    def __init__(self, rules=None, **settings):
        overrides = {key.replace("__", "."): value for key, value in settings.items()}
        self.shield = VelocityShield(apply_overrides(VelocitySettings(), overrides), None)
        self.shield.step(Rules(_build_rulebook(rules or make_robot_rules())), 0)
        self.trail = Trail(self.shield)
        self.time = 100 * SECOND
        self.incidents = []

    def send_event(self, event):
        decision = self.shield.step(event, self.time)
        if incident := self.trail.follow(event, self.time):
            self.incidents.append(incident)
        return decision

    def advance_time(self, seconds):
        self.time += round(seconds * SECOND)
        return self.send_event(Tick())

    def send_reading(self, reading, at=None):
        """Advance by 0.1 s, send the odometry pose ``at`` if given, and send ``reading``."""
        self.time += SECOND // 10
        if at is not None:
            self.send_event(Odometry("odom", self.time, at))
        return self.send_event(reading._replace(stamp=self.time))

    def send_scan(self, *posts, at=None, **options):
        return self.send_reading(make_scan(*posts, **options), at)

    def send_detections(self, *objects):
        boxes = tuple(
            Detection(kind, make_placement(p.real, p.imag), (0.2, 0.2, 1.0)) for kind, p in objects
        )
        return self.send_event(Detections("detections", self.time, "base_link", boxes))

    def send_transform(self, placement, child="laser", parent="base_link", static=True):
        return self.send_event(
            Transforms("/tf", static, (Link(parent, child, self.time, placement),))
        )

    def get_allowed_command(self, command=FORWARD):
        return self.send_event(command).allowed

    def get_cause(self, command=FORWARD):
        return self.send_event(command).reason.cause
