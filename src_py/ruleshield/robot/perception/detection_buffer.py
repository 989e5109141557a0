"""The objects that one detector has reported, as outlines in the base frame."""

import math
from typing import NamedTuple

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.names import normalize_class_name
from ruleshield.robot.events import SECOND, Detection, Detections, Glimpse
from ruleshield.robot.perception.transforms import (
    PlanarPose,
    compose_transforms,
    is_valid_placement,
    placement_to_matrix,
    transform_points,
)

_DROPOUT_TIMEOUT = SECOND // 2  # for which an object stays when the detector misses it
_ASSOCIATION_DISTANCE = 0.5  # metres within which two positions belong to the same object
_OUTLINE_SPACING = 0.15  # metres between the points of an outline
_MAX_POINTS_PER_SIDE = 64
_MIN_PITCH_COSINE = 0.5  # of a camera's optical axis


class BufferedDetection(NamedTuple):
    """An object of the class ``kind``, with complex ``outline`` points, detected at ``stamp``."""

    kind: str
    outline: np.ndarray
    stamp: int


class DetectionBuffer:
    """Holds the ``objects`` of the latest message, and those that it has only just missed."""

    def __init__(self) -> None:
        self.objects: list[BufferedDetection] = []
        self._pose: PlanarPose | None = None

    def add_detections(
        self,
        detections: Detections,
        mount: np.ndarray,
        pose: PlanarPose | None,
        sensor_points: list[np.ndarray],
    ) -> None:
        """Replace ``objects`` by those of ``detections``.

        Args:
            mount: Transform of shape ``(4, 4)`` from the detector's frame to the base frame.
            pose: Pose of the base, which moves the missed objects.
            sensor_points: The returns of each ranging sensor, which give 2D boxes their depth.

        Raises:
            RuleshieldError: A box is not finite, or the frame of a 2D box is not optical.
        """
        outlines = [(box.kind, _sample_box_outline(box, mount)) for box in detections.objects]
        for image_box in detections.glimpses:
            points = _select_points_in_box(image_box, mount, np.concatenate(sensor_points))
            if len(points):
                outlines.append((image_box.kind, points))
        objects = [
            BufferedDetection(normalize_class_name(kind), outline, detections.stamp)
            for kind, outline in outlines
        ]
        self.objects = objects + self._find_missed_objects(objects, pose, detections.stamp)
        self._pose = pose

    def _find_missed_objects(
        self, detected: list[BufferedDetection], pose: PlanarPose | None, stamp: int
    ) -> list[BufferedDetection]:
        """Return the recent ``objects`` that have no counterpart in ``detected``, at ``pose``."""
        centres = [(obj.kind, complex(obj.outline.mean())) for obj in detected]
        missed_objects = []
        for obj in self.objects:
            outline = transform_points(obj.outline, self._pose, pose)
            expected_centre = complex(outline.mean())
            is_detected = any(
                kind == obj.kind and abs(centre - expected_centre) < _ASSOCIATION_DISTANCE
                for kind, centre in centres
            )
            if not is_detected and 0 <= stamp - obj.stamp < _DROPOUT_TIMEOUT:
                missed_objects.append(obj._replace(outline=outline))
        return missed_objects


def _select_points_in_box(image_box: Glimpse, mount: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the nearest cluster of the ``points`` that lie between the sides of ``image_box``."""
    x_axis, _, z_axis, camera_position = map(complex, *mount[:2].tolist())
    if abs(z_axis) < _MIN_PITCH_COSINE:
        raise RuleshieldError("its frame is not a camera's optical frame, in which z points ahead")
    offsets = points - camera_position
    x, z = (offsets * x_axis.conjugate()).real, (offsets * z_axis.conjugate()).real
    is_in_box = (z > 0) & (x >= image_box.left * z) & (x <= image_box.right * z)
    min_depth = z.min(where=is_in_box, initial=np.inf)
    return points[is_in_box & (z < min_depth + _ASSOCIATION_DISTANCE)]


def _sample_box_outline(detection: Detection, mount: np.ndarray) -> np.ndarray:
    """Return complex points in order around the box of ``detection``, as seen from above."""
    centre = detection.centre
    if not any(centre.orientation):
        centre = centre._replace(orientation=(0.0, 0.0, 0.0, 1.0))
    if not (is_valid_placement(centre) and math.isfinite(sum(detection.size))):
        raise RuleshieldError(f"the pose or size of a '{detection.kind}' is not finite")
    x_row, y_row = compose_transforms(mount, placement_to_matrix(centre))[:2].tolist()
    *axes, position = map(complex, x_row, y_row)
    half_axes = (axis * size / 2 for axis, size in zip(axes, detection.size, strict=True))
    major, minor, _ = sorted(half_axes, key=abs, reverse=True)
    points = []
    for along, across in ((major, minor), (-minor, major), (-major, -minor), (minor, -major)):
        count = min(2 * math.ceil(abs(along) / _OUTLINE_SPACING), _MAX_POINTS_PER_SIDE) or 1
        points += [position + across + along * (2 * index / count - 1) for index in range(count)]
    return np.array(points)
