"""The obstacles and the free space that one ranging sensor has observed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import SECOND, Cloud, Scan
from ruleshield.robot.footprint import build_footprint
from ruleshield.robot.perception.cloud_rays import CloudLimits, CloudRays
from ruleshield.robot.perception.free_space import FreeSpace, get_sector_indices
from ruleshield.robot.perception.frozen_reading import FrozenReadingDetector
from ruleshield.robot.perception.obstacle_memory import NO_OBSTACLES, Obstacles, compact_obstacles
from ruleshield.robot.perception.rays import HeightBand, Rays
from ruleshield.robot.perception.scan_rays import ScanRays
from ruleshield.robot.perception.self_filter import SelfFilter
from ruleshield.robot.perception.transforms import PlanarPose, transform_points
from ruleshield.robot.settings import VelocitySettings, get_no_echo_values

NO_ECHO_ADVICE = (
    "If the sensor reports no echo as 0 or NaN, declare that value with the no_echo setting "
    "(no_echo:=0 on a TurtleBot3), and it counts as free"
)
_MAX_VANISHING_WIDTH = 0.8  # metres; a narrower object, such as a person, may leave the view
_MAX_POSITION_ERROR = 0.4  # metres between the measured and the commanded motion, per reading
_MAX_HEADING_ERROR = 0.5  # radians
_MIN_APPROACH = 1e-6  # metres
_ORIGIN = PlanarPose(0j, 1 + 0j)
_MIN_BLOCKED_FRACTION = 0.5  # of the field of view, for near obstacles to explain an empty reading


class RangingModel:
    """The state of one scan, range or cloud topic, in the base frame at its latest reading.

    Attributes:
        points: Complex positions of the obstacles: those of that reading, then remembered ones.
    """

    def __init__(self, settings: VelocitySettings, topic: str, warn: Callable[[str], None]) -> None:
        self.points = NO_OBSTACLES.points
        self.free_space = FreeSpace()
        self.self_filter = SelfFilter(settings, warn)
        self._footprint = build_footprint(settings, padding=0.0)
        self._no_echo_values = get_no_echo_values(settings, topic)
        self._memory_timeout = round(settings.memory * SECOND)
        self._cloud_limits = CloudLimits()
        self._frozen_detector = FrozenReadingDetector(self._footprint.radius)
        # The echo of a Range is anywhere on its arc, so a corridor looks like a frozen wall ahead.
        # Rely on that check only for a sensor that no other one backs up.
        topics = settings.topics
        self._is_freeze_checked = topic not in topics.ranges or not (topics.scans or topics.clouds)
        self._obstacles = self._latest_obstacles = NO_OBSTACLES
        self._expects_returns = False
        self._measured_pose: PlanarPose | None = None
        self._commanded_pose: PlanarPose | None = None

    def add_reading(
        self,
        reading: Scan | Cloud,
        mount: np.ndarray,
        band: HeightBand,
        measured_pose: PlanarPose | None,
        commanded_pose: PlanarPose,
    ) -> None:
        """Update the obstacles and the free space. An unusable reading changes neither.

        Args:
            mount: Transform of shape ``(4, 4)`` from the sensor's frame to the base frame.
            band: The heights at which a point is an obstacle.
            measured_pose: Pose of the base from odometry, if there is any.
            commanded_pose: Dead-reckoned pose, which moves the obstacles if there is no odometry.

        Raises:
            RuleshieldError: The reading is malformed, has no valid beam, or is frozen.
        """
        remembered, displacement = self._move_obstacles(measured_pose, commanded_pose)
        rays = self._cast_rays(reading, mount, band, remembered.points, measured_pose)
        self._check_valid_beams(rays, remembered, is_cloud=isinstance(reading, Cloud))
        self._check_vanished_returns(rays, remembered)
        if self._is_freeze_checked and self._frozen_detector.is_contradicted(rays, measured_pose):
            raise RuleshieldError(
                "its ranges have not changed, although the odometry says that they must have. "
                "Either the sensor is frozen, or the wheels slip"
            )
        self.self_filter.suggest_mask(rays.obstacles.points, measured_pose)

        self._latest_obstacles = rays.obstacles
        self._obstacles = rays.obstacles.extend(
            self._retain_obstacles(remembered, rays, reading.stamp)
        )
        self.points = self._obstacles.points
        if len(rays.too_close_points):
            self.points = np.concatenate((self.points, self._project_to_outline(rays)))
        self.free_space.update_ranges(
            rays.origin, rays.sectors, rays.free_lengths, rays.in_field_of_view, displacement
        )
        self.free_space.exclude_blocked_beams(rays.sectors, rays.suspect_beams)
        self._measured_pose, self._commanded_pose = measured_pose, commanded_pose

    def clear_memory(self) -> None:
        """Discard all obstacles but those of the latest reading, and any frozen-sensor fault."""
        too_close_points = self.points[len(self._obstacles.points) :]
        self._obstacles = self._latest_obstacles
        self.points = np.concatenate((self._obstacles.points, too_close_points))
        self._frozen_detector.reset()
        self._expects_returns = False

    def is_remembered(self, point: complex) -> bool:
        """Return whether ``point`` is one of ``points``, but not from the latest reading."""
        return point in self._obstacles.points[len(self._latest_obstacles.points) :]

    def _move_obstacles(
        self, measured_pose: PlanarPose | None, commanded_pose: PlanarPose
    ) -> tuple[Obstacles, float]:
        """Return the obstacles in the new base frame, and the metres that the base has moved.

        Where the odometry and the commands disagree, the result is safe whichever is right.
        """
        obstacles = self._obstacles
        old_commanded_pose = self._commanded_pose or commanded_pose
        commanded = _get_relative_pose(old_commanded_pose, commanded_pose)
        if measured_pose is None or self._measured_pose is None:
            points = transform_points(obstacles.points, _ORIGIN, commanded)
            return obstacles._replace(points=points), abs(commanded.position)

        measured = _get_relative_pose(self._measured_pose, measured_pose)
        points = transform_points(obstacles.points, self._measured_pose, measured_pose)
        moved = obstacles._replace(points=points)
        if measured_pose == self._measured_pose:  # the base is blocked, or its odometry is frozen
            commanded_points = transform_points(obstacles.points, _ORIGIN, commanded)
            is_nearer = np.abs(commanded_points) < np.abs(points) - _MIN_APPROACH
            moved = obstacles._replace(points=np.where(is_nearer, commanded_points, points))
        elif (
            abs(measured.position - commanded.position) > _MAX_POSITION_ERROR
            or abs(measured.heading - commanded.heading) > _MAX_HEADING_ERROR
        ):  # the odometry may have been reset
            commanded_points = transform_points(obstacles.points, _ORIGIN, commanded)
            moved = moved.extend(obstacles._replace(points=commanded_points))
        return moved, abs(measured.position)

    def _cast_rays(
        self,
        reading: Scan | Cloud,
        mount: np.ndarray,
        band: HeightBand,
        known_points: np.ndarray,
        pose: PlanarPose | None,
    ) -> Rays:
        find_self_points = partial(
            self.self_filter.find_self_points,
            known_points=known_points,
            pose=pose,
            stamp=reading.stamp,
        )
        if isinstance(reading, Cloud):
            return CloudRays(reading, mount, band, self._cloud_limits, find_self_points)
        return ScanRays(
            reading, mount, band, self._no_echo_values, self._footprint.radius, find_self_points
        )

    def _check_valid_beams(self, rays: Rays, remembered: Obstacles, is_cloud: bool) -> None:
        """Raise if no beam is valid, unless an obstacle inside the minimum range fills the view.

        That exception lets a robot back away from a wall that has blinded its camera.
        """
        if len(rays.obstacles.points) or (rays.free_lengths > 0).any():
            return
        if is_cloud and self._no_echo_values:
            return
        too_close_points = remembered.points[rays.find_too_close(remembered)]
        blocked_sectors = np.unique(get_sector_indices(too_close_points - rays.origin))
        blocked_count = np.count_nonzero(rays.in_field_of_view[blocked_sectors])
        if blocked_count <= _MIN_BLOCKED_FRACTION * np.count_nonzero(rays.in_field_of_view):
            raise RuleshieldError(f"it has no valid beam. {NO_ECHO_ADVICE}")

    def _check_vanished_returns(self, rays: Rays, remembered: Obstacles) -> None:
        """Raise if a wide surface has vanished at once, and left only ``no_echo`` values.

        A lidar that fails often sends the same value as it does for no echo.
        """
        if self._expects_returns and self._no_echo_values and not len(rays.obstacles.points):
            previous = remembered.select(slice(len(self._latest_obstacles.points)))
            points = previous.points[rays.measure_overshoots(previous) == np.inf]
            if len(points) and np.abs(points - points[0]).max() > _MAX_VANISHING_WIDTH:
                raise RuleshieldError("every return has vanished at once, which suggests a failure")
        self._expects_returns = True

    def _retain_obstacles(self, remembered: Obstacles, rays: Rays, stamp: int) -> Obstacles:
        """Return those of the ``remembered`` obstacles that may still be there."""
        if not self._frozen_detector.is_repeat:  # a repeat may be stale, and so clears nothing
            remembered = rays.clear_obstacles(remembered)
        if (is_covered := self.self_filter.find_covered(remembered.points)) is not None:
            remembered = remembered.select(~is_covered)
        if self._memory_timeout:
            remembered = remembered.select(np.abs(remembered.stamps - stamp) < self._memory_timeout)
        return compact_obstacles(remembered)

    def _project_to_outline(self, rays: Rays) -> np.ndarray:
        """Return the nearest position that each too-close obstacle can have outside the robot."""
        offsets = rays.too_close_points - rays.origin
        distances = np.maximum(np.abs(offsets), 1e-9)
        gaps = self._footprint.compute_distances(rays.too_close_points).clip(0, distances)
        return rays.too_close_points - offsets * (gaps / distances)


def _get_relative_pose(start: PlanarPose, end: PlanarPose) -> PlanarPose:
    """Return ``end`` in the frame of ``start``."""
    return PlanarPose((end.position - start.position) / start.heading, end.heading / start.heading)
