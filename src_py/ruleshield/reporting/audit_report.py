"""The HTML report of an audit: a timeline, and a top view of the scene at each intervention."""

from typing import Any

import numpy as np

from ruleshield.bags import formatting
from ruleshield.bags.audit import Audit
from ruleshield.bags.audit_statistics import SCENE_HALF_WIDTH_METRES, Intervention, Summary
from ruleshield.reporting.html_page import render_template
from ruleshield.robot.events import Command
from ruleshield.robot.footprint import build_footprint, predict_path

_PATH_DURATION_SECONDS = 2.0
_PATH_POINT_COUNT = 17
_SVG_UNITS_PER_METRE = 100
_MAX_DISTANCE_METRES = 1e4  # farther points are omitted, as are infinite and NaN ones
_TICK_INTERVALS_SECONDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600)
_MAX_TICK_INTERVAL_COUNT = 10


def render_audit_report(audit: Audit, summary: Summary) -> str:
    """Return a self-contained HTML page.

    Args:
        audit: An audit that has run with ``capture_scenes=True``.
        summary: The result of ``audit.run``.
    """
    duration = max(summary["duration"], 1.0)
    footprint = build_footprint(audit.replay.settings, 0.0)
    return render_template(
        "audit.html",
        audit=summary,
        formatting=formatting,
        duration=duration,
        ticks=range(0, int(duration) + 1, _choose_tick_interval(duration)),
        half_width=round(SCENE_HALF_WIDTH_METRES * _SVG_UNITS_PER_METRE),
        footprint=_format_svg_points(footprint.get_outline()),
        scenes=list(map(_build_scene_drawing, audit.statistics.interventions)),
    )


def _choose_tick_interval(duration_seconds: float) -> int:
    for interval in _TICK_INTERVALS_SECONDS:
        if duration_seconds / interval <= _MAX_TICK_INTERVAL_COUNT:
            return interval
    return int(duration_seconds)


def _build_scene_drawing(intervention: Intervention) -> dict[str, Any]:
    scene, obstacle = intervention.scene, intervention.object
    assert scene, "the audit must run with capture_scenes=True"
    sensor_points = _to_svg_coordinates(scene.sensor_points)
    objects = [
        {
            "class_name": class_name,
            "outline": _format_svg_points(outline),
            "label_position": _to_svg_coordinates(outline.mean())[0],
        }
        for class_name, outline in scene.objects
    ]
    return {
        "sensor_points": "".join(f"M{x} {y}h0" for x, y in sensor_points),
        "objects": objects,
        "obstacle": obstacle and _to_svg_coordinates(complex(obstacle["x"], obstacle["y"]))[0],
        "command_path": _format_svg_points(_predict_command_path(*intervention.command)),
        "allowed_path": _format_svg_points(_predict_command_path(*intervention.allowed)),
    }


def _predict_command_path(vx: float, vy: float, wz: float) -> np.ndarray:
    times = np.linspace(0, _PATH_DURATION_SECONDS, _PATH_POINT_COUNT)
    with np.errstate(all="ignore"):  # a recorded command may be NaN or infinite
        return predict_path(Command(vx, vy, wz), times)


def _to_svg_coordinates(points: Any) -> list[tuple[int, int]]:
    """Convert ``forward + left * j``, in metres, to (right, down), in centimetres."""
    points = np.atleast_1d(points)
    visible_points = points[abs(points) < _MAX_DISTANCE_METRES].tolist()
    return [
        (round(-_SVG_UNITS_PER_METRE * point.imag), round(-_SVG_UNITS_PER_METRE * point.real))
        for point in visible_points
    ]


def _format_svg_points(points: np.ndarray) -> str:
    return " ".join(f"{x},{y}" for x, y in _to_svg_coordinates(points))
