"""The relations that would hold once the robot had executed a command and braked."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from ruleshield.robot.events import ClockReading, Command
from ruleshield.robot.footprint import convert_rate_to_time, get_sweep_speed
from ruleshield.robot.perception.object_layer import NearestPointObject, ObjectLayer
from ruleshield.robot.perception.world_model import WorldModel
from ruleshield.robot.rule_range import RuleRange
from ruleshield.scene.relations import RelationExtractor, Relations, find_bin

_MIN_CLOSING_SPEED = 1e-6  # m/s
_BIN_EDGE_FACTOR = 1 - 1e-9  # keeps a speed that is scaled to a bin's upper edge in that bin


class NamedObjectAttributes(NamedTuple):
    """One of ``Relations.objects``, with field names. An empty relation does not hold."""

    kind: str
    direction: str = ""
    distance: str = ""
    motion: str = ""
    passes: str = ""
    clearance: str = ""


def map_objects(
    relations: Relations, function: Callable[[NamedObjectAttributes], NamedObjectAttributes]
) -> Relations:
    """Return ``relations`` with ``function`` applied to each of its objects."""
    objects = tuple(function(NamedObjectAttributes(*obj)) for obj in relations.objects)
    return relations._replace(objects=objects)


def classify_command(command: Command) -> str:
    """Return the action of ``command``: its main direction of travel, or else ``turn``."""
    if abs(command.vy) > abs(command.vx):
        return "left" if command.vy > 0 else "right"
    if command.vx:
        return "forward" if command.vx > 0 else "backward"
    return "turn"


class TrajectoryPrediction:
    """The objects along the curve of one command, for any fraction of its speed.

    The robot holds the command for the age of each reading plus ``command_latency``, and then
    brakes. ``clearance`` is the path length that would then remain before it touched an object, and
    ``distance`` is the remaining gap in any direction. Neither can be less than the current gap
    minus the stopping distance, which is how objects beyond ``rule_range`` are excluded.

    Attributes:
        objects: The included objects, in the order of ``compute_relations``.
    """

    def __init__(
        self,
        command: Command,
        world: WorldModel,
        now: ClockReading,
        extractor: RelationExtractor,
        rule_range: RuleRange,
    ) -> None:
        self.objects: list[NearestPointObject] = []
        self._velocity, self._turn_rate = complex(command.vx, command.vy), command.wz
        self._extractor = extractor
        self._sweep_speed = get_sweep_speed(command, world.footprint)
        #: The time in which the braking distance would be covered at full speed.
        self._braking_time = self._sweep_speed / (2 * world.deceleration_estimator.deceleration)
        #: Per object: class, cone, gap, closing speed, motion, path length to contact, and delay.
        self._rows: list[tuple[str, str, float, float, str, float, float]] = []
        for sensor in world.sensors.values():
            if sensor.layer:
                delay = sensor.get_age(now) + world.command_latency
                self._add_layer(sensor.layer, delay, rule_range)

    def compute_relations(self, scale: float = 1.0, margin: float = 0.0) -> Relations:
        """Return the relations at ``scale`` times the speed, with objects ``margin`` m nearer."""
        bands, edges = self._extractor.band_names, self._extractor.band_edges
        braking_time, sweep_speed = self._braking_time * scale, self._sweep_speed
        objects = []
        for kind, cone, gap, closing_speed, motion, path_length, delay in self._rows:
            travel_time = (delay + braking_time) * scale
            distance = bands[bisect_left(edges, gap - closing_speed * travel_time - margin)]
            clearance = bands[bisect_left(edges, path_length - sweep_speed * travel_time - margin)]
            objects.append((kind, cone, distance, motion, clearance and cone, clearance))
        ego_state = []
        for variable, bin_edges in self._extractor.vocabulary.own:
            magnitude = abs(self._velocity if variable == "speed" else self._turn_rate)
            ego_state.append(find_bin(magnitude * scale * _BIN_EDGE_FACTOR, bin_edges))
        return Relations(tuple(ego_state), tuple(objects))

    def _add_layer(self, layer: ObjectLayer, delay: float, rule_range: RuleRange) -> None:
        velocity, turn_rate, sweep_speed = self._velocity, self._turn_rate, self._sweep_speed
        stopping_distance = sweep_speed * (delay + self._braking_time)
        min_remaining_gap = layer.min_gap - stopping_distance
        if min_remaining_gap > rule_range.objects:
            return
        contact_rates = None
        if min_remaining_gap <= rule_range.path:
            contact_rates = layer.compute_contact_rates(velocity, turn_rate / 2)
        half_width, half_length = self._extractor.vocabulary.field
        for index, obj in layer.get_objects_within(rule_range.objects + stopping_distance):
            kind, cone, point, gap, normal = obj
            path_length = math.inf
            if contact_rates and contact_rates[index] > 0:
                contact_time = convert_rate_to_time(contact_rates[index], turn_rate / 2)
                path_length = sweep_speed * contact_time
            elif abs(point.real) > half_length or abs(point.imag) > half_width:
                continue
            closing_speed = ((velocity + 1j * turn_rate * point) / normal).real
            motion = "passing"
            if abs(closing_speed) > _MIN_CLOSING_SPEED:
                motion = "approaching" if closing_speed > 0 else "receding"
            closing_speed = min(max(closing_speed, 0.0), sweep_speed)
            self._rows.append((kind, cone, gap, closing_speed, motion, path_length, delay))
            self.objects.append(obj)
