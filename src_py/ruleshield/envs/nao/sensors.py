"""The Nao's camera and sonars, and the detector that converts their readings to a scene.

Objects are in the robot frame, in metres: +y (north) is forward and +x is to the right.
"""

import colorsys
import math
from collections.abc import Iterator
from itertools import groupby

import gymnasium as gym
import numpy as np

from ruleshield.envs.nao.room import COLOURS
from ruleshield.extras import import_optional
from ruleshield.scene.objects import Object, Scene

IMAGE_WIDTH, IMAGE_HEIGHT = 80, 60  # pixels
FIELD_OF_VIEW = 1.064  # rad, horizontal
CAMERA_FORWARD_OFFSET = 0.054  # m
CAMERA_HEIGHT = 0.524  # m
CAMERA_TILT = math.radians(1.2)  # downwards
SONAR_MIN_RANGE, SONAR_MAX_RANGE = 0.25, 2.55  # m
SONAR_APERTURE = 1.04  # rad, full aperture
SONAR_FORWARD_OFFSET = 0.0477  # m
MAX_DETECTION_RANGE = 4.0  # m; reported for an object whose base is at the horizon

#: ``camera`` is an RGB image, ``sonar`` the left and right ranges in metres, and ``odometry`` the
#: x, y and heading relative to the start pose, in metres and radians.
Readings = dict[str, np.ndarray]

_FOCAL_LENGTH = IMAGE_WIDTH / 2 / math.tan(FIELD_OF_VIEW / 2)  # pixels
_HUE_PERIOD = 180  # OpenCV's 8-bit hue
_HUES = {name: colorsys.rgb_to_hsv(*rgb)[0] * _HUE_PERIOD for name, rgb in COLOURS.items()}
_HUE_TOLERANCE = 14
_MIN_SATURATION, _MIN_VALUE = 110, 30  # of 255
_STRIP_COUNT = 10
_MIN_BLOB_AREA = 12  # pixels


def build_observation_space() -> gym.spaces.Dict:
    """Return the space of ``Readings``."""
    return gym.spaces.Dict(
        camera=gym.spaces.Box(0, 255, (IMAGE_HEIGHT, IMAGE_WIDTH, 3), np.uint8),
        sonar=gym.spaces.Box(SONAR_MIN_RANGE, SONAR_MAX_RANGE, (2,), np.float64),
        odometry=gym.spaces.Box(-100.0, 100.0, (3,), np.float64),
    )


def compute_colour_masks(image: np.ndarray) -> dict[str, np.ndarray]:
    """Return a boolean mask of the RGB ``image`` for each of ``COLOURS``."""
    import_optional("cv2", "domain=nao")
    import cv2

    hsv = cv2.cvtColor(np.ascontiguousarray(image, np.uint8), cv2.COLOR_RGB2HSV)
    is_saturated = cv2.inRange(hsv, np.array([0, _MIN_SATURATION, _MIN_VALUE]), np.full(3, 255)) > 0
    half_period = _HUE_PERIOD // 2
    masks = {}
    for name, hue in _HUES.items():
        hue_error = (hsv[..., 0] - hue + half_period) % _HUE_PERIOD - half_period
        masks[name] = is_saturated & (abs(hue_error) <= _HUE_TOLERANCE)
    return masks


def detect_objects(readings: Readings) -> Scene:
    """Detect the nearest colour blob in each vertical strip of the camera image in ``readings``.

    Adjacent strips of one colour form one object. Its range comes from the image row of its base.
    The sonar range replaces that if it is shorter and the base is below the centre of the image.
    """
    sonar_range = float(readings["sonar"].min()) + SONAR_FORWARD_OFFSET
    blobs = _find_nearest_blobs(compute_colour_masks(readings["camera"]))
    objects = []
    end_strip = 0
    for colour, group in groupby(blobs, key=lambda blob: blob[0]):
        base_rows = [base_row for _, base_row in group]
        first_strip, end_strip = end_strip, end_strip + len(base_rows)
        if not colour:
            continue
        base_row = max(base_rows)
        distance = _compute_floor_distance(base_row)
        if base_row == IMAGE_HEIGHT and first_strip <= _STRIP_COUNT / 2 <= end_strip:
            distance = min(sonar_range, distance)
        left, right = (
            (strip / _STRIP_COUNT - 0.5) * IMAGE_WIDTH / _FOCAL_LENGTH * distance
            for strip in (first_strip, end_strip)
        )
        objects.append(Object(colour, (left + right) / 2, distance, (right - left) / 2))
    x, y, heading = readings["odometry"].tolist()
    heading_degrees = (math.degrees(heading) + 45) % 360 - 45  # wraps at an edge between two bins
    return Scene(tuple(objects), x, y, own=(heading_degrees,))


def encode_observation(readings: Readings) -> np.ndarray:
    """Return the policy input for ``readings``: colour fractions, sonar ranges and the pose."""
    colour_fractions = [mask.mean() for mask in compute_colour_masks(readings["camera"]).values()]
    x, y, heading = readings["odometry"]
    pose = x / 2, y / 2, math.cos(heading), math.sin(heading)
    return np.array([*colour_fractions, *readings["sonar"], *pose], dtype=np.float32)


def _find_nearest_blobs(masks: dict[str, np.ndarray]) -> Iterator[tuple[str, int]]:
    """Yield the colour and base row of the lowest blob in each strip, or ``("", 0)``."""
    import cv2

    for columns in np.split(np.arange(IMAGE_WIDTH), _STRIP_COUNT):
        blobs = [(0, 0, "")]
        for colour, mask in masks.items():
            strip = np.ascontiguousarray(mask[:, columns], np.uint8)
            if not strip.any():
                continue
            statistics = cv2.connectedComponentsWithStats(strip)[2]
            for _, top, _, height, area in statistics[1:].tolist():  # row 0 is the background
                if area >= _MIN_BLOB_AREA:
                    blobs.append((top + height, area, colour))
        base_row, _, colour = max(blobs)
        yield colour, base_row


def _compute_floor_distance(row: int) -> float:
    """Return the forward distance of the floor at image row ``row``, in metres."""
    slope = math.tan(math.atan2(row - IMAGE_HEIGHT / 2, _FOCAL_LENGTH) + CAMERA_TILT)
    return CAMERA_FORWARD_OFFSET + CAMERA_HEIGHT / max(slope, CAMERA_HEIGHT / MAX_DETECTION_RANGE)
