"""RViz markers that show the shield's state."""

from collections.abc import Iterable

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from ruleshield.robot.decision import OBSTACLE_CAUSES, Cause
from ruleshield.robot.events import STOP, ClockReading
from ruleshield.robot.footprint import predict_path
from ruleshield.robot.perception.object_layer import OBSTACLE
from ruleshield.robot.shield import VelocityShield

Rgb = tuple[float, float, float]

_GREEN = (0.2, 0.8, 0.3)
_AMBER = (1.0, 0.7, 0.1)
_RED = (0.9, 0.15, 0.15)
_GREY = (0.7, 0.7, 0.7)
_BLUE = (0.3, 0.6, 1.0)
_PATH_TIMES = np.linspace(0, 1.5, 10)  # seconds
_LABEL_HEIGHT = 0.8  # metres


def build_markers(shield: VelocityShield, now: ClockReading) -> MarkerArray:
    """Return markers in the base frame for the state of ``shield`` at ``now``.

    They show the footprint, the requested and the allowed path, the objects and the cause.
    """
    decision, reason = shield.decision, shield.get_reason(now)
    if reason.cause in (Cause.NONE, Cause.COMMAND_TIMEOUT):
        status_color = _GREEN
    elif decision.allowed == STOP:
        status_color = _RED
    else:
        status_color = _AMBER

    outline = shield.around.footprint.get_outline().tolist()
    is_limited = reason.cause in (*OBSTACLE_CAUSES, Cause.BLIND)
    requested_command = decision.command if is_limited else decision.allowed
    requested_path = predict_path(requested_command, _PATH_TIMES)
    allowed_path = predict_path(decision.allowed, _PATH_TIMES)
    objects = shield.around.get_objects()
    obstacle_points = [obj.point for obj in objects if obj.kind == OBSTACLE]
    detection_points = [obj.point for obj in objects if obj.kind != OBSTACLE]
    cause_points = [complex(reason.x, reason.y)] if reason.kind else []

    label = _make_marker(Marker.TEXT_VIEW_FACING, status_color, 0.12, [])
    label.text = f"{reason.cause}: {reason.detail}" if reason.cause else "passing"
    label.pose.position.z = _LABEL_HEIGHT

    markers = {
        "footprint": _make_marker(Marker.LINE_STRIP, status_color, 0.02, [*outline, outline[0]]),
        "asked": _make_marker(Marker.LINE_STRIP, _GREY, 0.01, requested_path),
        "allowed": _make_marker(Marker.LINE_STRIP, status_color, 0.03, allowed_path),
        "obstacles": _make_sphere_list(_GREY, 0.06, obstacle_points),
        "detections": _make_sphere_list(_BLUE, 0.12, detection_points),
        "culprit": _make_sphere_list(_RED, 0.16, cause_points),
        "reason": label,
    }
    for namespace, marker in markers.items():
        marker.ns = namespace
        marker.header.frame_id = shield.settings.base_frame
    return MarkerArray(markers=list(markers.values()))


def _make_sphere_list(color: Rgb, diameter: float, points: list[complex]) -> Marker:
    marker = _make_marker(Marker.SPHERE_LIST, color, diameter, points)
    marker.action = Marker.ADD if points else Marker.DELETE
    return marker


def _make_marker(marker_type: int, color: Rgb, size: float, points: Iterable[complex]) -> Marker:
    """Return a marker. ``size`` is in metres, and so are ``points``, each as x + iy."""
    red, green, blue = color
    return Marker(
        type=marker_type,
        frame_locked=True,
        scale=Vector3(x=size, y=size, z=size),
        color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
        points=[Point(x=float(point.real), y=float(point.imag)) for point in points],
    )
