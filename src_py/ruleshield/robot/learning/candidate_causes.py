"""Select the objects around the robot that may have caused a failure."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruleshield.robot.perception.object_layer import OBSTACLE, NearestPointObject
from ruleshield.robot.perception.transforms import PlanarPose, transform_points
from ruleshield.robot.perception.world_model import WorldModel
from ruleshield.robot.settings import CreditAssignmentSettings
from ruleshield.robot.trajectory_prediction import NamedObjectAttributes
from ruleshield.scene.relations import RelationExtractor, Relations

_MAX_CONTACT_GAP = 0.06  # metres from the footprint
_STATIC_TOLERANCE = 0.1  # metres from an earlier return within which an object has not moved
_HARM_MARGIN = 0.05  # metres beyond the gap at which an object caused a failure


class SensorSnapshot(NamedTuple):
    """The pose of the base, and each sensor's complex base-frame points, at an earlier time."""

    pose: PlanarPose | None
    sensor_points: list[np.ndarray]


class CandidateCauses(NamedTuple):
    """The possible causes of one failure.

    Attributes:
        kinds: The classes that may have caused it.
        remote_objects: Detected objects of those classes that the robot did not touch.
        max_obstacle_gap: Metres beyond which an obstacle off the path is not a cause.
    """

    kinds: set[str]
    remote_objects: list[NearestPointObject]
    max_obstacle_gap: float

    @property
    def is_collision(self) -> bool:
        return self.kinds == {OBSTACLE}

    def filter_situations(
        self, situations: Sequence[Relations], overran: bool, extractor: RelationExtractor
    ) -> tuple[Relations, ...]:
        """Return the distinct ``situations`` before the failure, with only the candidate causes.

        Clearance is dropped for a class that acts at a distance, and after the robot ``overran``,
        since it then left its path. Otherwise the distance of a far obstacle is dropped, since a
        rule against approaching one would forbid all driving.
        """
        remote_kinds = {obj.kind for obj in self.remote_objects}
        first_far_band = bisect_left(extractor.band_edges, self.max_obstacle_gap) + 1
        far_bands = [] if overran else extractor.band_names[first_far_band:]

        filtered = []
        for ego_state, objects in situations:
            causes = []
            for obj in map(NamedObjectAttributes._make, objects):
                if obj.kind == OBSTACLE and obj.distance in far_bands:
                    obj = obj._replace(distance="")
                if overran or obj.kind in remote_kinds:
                    obj = obj._replace(clearance="")
                if obj.kind in self.kinds and (obj.distance or obj.clearance):
                    causes.append(obj)
            if causes:
                filtered.append(Relations(ego_state, tuple(causes)))
        if filtered and remote_kinds:
            filtered.append(self._move_to_failure_gap(filtered[-1], extractor))
        return tuple(dict.fromkeys(filtered))

    def _move_to_failure_gap(self, situation: Relations, extractor: RelationExtractor) -> Relations:
        """Return ``situation`` with the remote objects at the gap that they had at the failure."""
        remote_kinds = {obj.kind for obj in self.remote_objects}
        objects: list[tuple[str, ...]] = []
        for obj in self.remote_objects:
            _, band = extractor.locate_offset(obj.gap + _HARM_MARGIN, 0.0)
            objects.append(NamedObjectAttributes(obj.kind, distance=band))
        objects += [
            attributes for attributes in situation.objects if attributes[0] not in remote_kinds
        ]
        return situation._replace(objects=tuple(objects))


def find_candidate_causes(
    world: WorldModel, earlier: SensorSnapshot, time: int, settings: CreditAssignmentSettings
) -> CandidateCauses:
    """Return the classes that touch the robot at ``time`` or, if none does, those in reach.

    A collision with something that already stood there in the ``earlier`` snapshot is caused by the
    robot's motion, and not by the class of the object.
    """
    objects = world.get_objects()
    touching = [obj for obj in objects if obj.gap <= _MAX_CONTACT_GAP]
    if touching:
        nearest = min(touching, key=lambda obj: obj.gap)
        is_static = _was_present(nearest.point, earlier, world.get_pose(time))
        kinds = {OBSTACLE} if is_static else {obj.kind for obj in touching}
        return CandidateCauses(kinds, [], settings.obstacle_reach)
    in_reach = [
        obj
        for obj in objects
        if obj.gap <= (settings.obstacle_reach if obj.kind == OBSTACLE else settings.reach)
    ]
    remote_objects = [obj for obj in in_reach if obj.kind != OBSTACLE]
    return CandidateCauses({obj.kind for obj in in_reach}, remote_objects, settings.obstacle_reach)


def _was_present(point: complex, earlier: SensorSnapshot, pose: PlanarPose | None) -> bool:
    """Return whether ``earlier`` had a return at ``point``, which is in the frame at ``pose``."""
    if earlier.pose is None or pose is None:
        return False
    earlier_points = transform_points(np.concatenate(earlier.sensor_points), earlier.pose, pose)
    return bool((np.abs(earlier_points - point) < _STATIC_TOLERANCE).any())
