"""Recent odometry, interpolated to the stamp of a reading."""

import cmath
from collections import deque

from ruleshield.robot.events import Odometry
from ruleshield.robot.perception.transforms import PlanarPose, is_valid_placement

_MAX_MESSAGES = 256
_MAX_INTERPOLATION_DISTANCE = 0.5  # metres between two poses; a longer step is a discontinuity


class PoseHistory:
    """The latest odometry messages, which are valid for ``timeout`` nanoseconds."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._messages: deque[Odometry] = deque(maxlen=_MAX_MESSAGES)

    def add_odometry(self, odometry: Odometry) -> bool:
        """Store ``odometry``, and return whether it is valid. An invalid one discards all poses."""
        is_valid = is_valid_placement(odometry.pose)
        if not is_valid or (self._messages and odometry.stamp < self._messages[-1].stamp):
            self._messages.clear()
        if is_valid:
            self._messages.append(odometry)
        return is_valid

    def get_pose(self, stamp: int) -> PlanarPose | None:
        """Return the pose at ``stamp``, or the nearest one if there is none on either side."""
        if not self._messages or abs(stamp - self._messages[-1].stamp) > self._timeout:
            return None
        later = None
        for message in reversed(self._messages):
            if message.stamp <= stamp:
                if later is None:
                    return PlanarPose.from_placement(message.pose)
                return _interpolate_pose(message, later, stamp)
            later = message
        return PlanarPose.from_placement(self._messages[0].pose)


def _interpolate_pose(earlier: Odometry, later: Odometry, stamp: int) -> PlanarPose:
    start, end = PlanarPose.from_placement(earlier.pose), PlanarPose.from_placement(later.pose)
    translation = end.position - start.position
    if abs(translation) > _MAX_INTERPOLATION_DISTANCE:
        return start
    fraction = (stamp - earlier.stamp) / (later.stamp - earlier.stamp)
    rotation = cmath.rect(1, fraction * cmath.phase(end.heading / start.heading))
    return PlanarPose(start.position + fraction * translation, start.heading * rotation)
