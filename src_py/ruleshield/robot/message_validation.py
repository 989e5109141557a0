"""Reject sensor messages whose fields contradict each other. Each check raises RuleshieldError."""

import math
from itertools import pairwise
from typing import Any

from ruleshield.errors import RuleshieldError

# Drivers disagree on whether angle_max is inclusive, and the beam count of a spinning lidar
# varies with its motor speed.
_BEAM_COUNT_TOLERANCE = 2
_BEAM_COUNT_RELATIVE_TOLERANCE = 0.1
_MAX_SWEEP = math.tau * (1 + _BEAM_COUNT_RELATIVE_TOLERANCE)
_MAX_FIELD_OF_VIEW = math.pi + 0.01  # radians, with a margin for rounding
_MAX_ROW_ALIGNMENT = 256  # bytes
_DATATYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 8: 8}  # by PointField.datatype


def validate_laser_scan(message: Any) -> None:
    """Check the range limits of a LaserScan, and its beam count against its angles."""
    if not 0 <= message.range_min < message.range_max:
        raise RuleshieldError(
            f"range_min={message.range_min:g} and range_max={message.range_max:g} "
            "must satisfy 0 <= range_min < range_max"
        )
    beam_count, increment = len(message.ranges), float(message.angle_increment)
    sweep = float(message.angle_max) - float(message.angle_min)
    if not beam_count:
        raise RuleshieldError("ranges is empty")
    if not (math.isfinite(increment) and abs(sweep) <= _MAX_SWEEP):
        raise RuleshieldError(f"{_format_angles(message)} must be radians within one revolution")
    if not increment:
        if beam_count > 1 or sweep:
            raise RuleshieldError(f"{_format_angles(message)} cannot describe {beam_count} ranges")
        return
    expected_count = sweep / increment + 1
    tolerance = max(_BEAM_COUNT_TOLERANCE, _BEAM_COUNT_RELATIVE_TOLERANCE * beam_count)
    if sweep * increment < 0 or abs(beam_count - expected_count) > tolerance + 0.5:
        raise RuleshieldError(
            f"{_format_angles(message)} imply {expected_count:.0f} ranges, got {beam_count}"
        )


def validate_range(message: Any) -> None:
    """Check the limits of a Range. They are equal for a fixed-distance sensor (REP 117)."""
    if not (0 <= message.min_range <= message.max_range and message.max_range > 0):
        raise RuleshieldError(
            f"min_range={message.min_range:g} and max_range={message.max_range:g} "
            "must satisfy 0 <= min_range <= max_range and max_range > 0"
        )
    if not 0 <= message.field_of_view <= _MAX_FIELD_OF_VIEW:
        raise RuleshieldError(
            f"field_of_view={message.field_of_view:g} must be from 0 to pi radians"
        )


def validate_point_cloud(message: Any) -> None:
    """Check that the dimensions, strides and fields of a PointCloud2 describe its data."""
    width, height, byte_count = int(message.width), int(message.height), len(message.data)
    point_step, row_step = int(message.point_step), int(message.row_step)
    if not width * height:
        if byte_count:
            raise RuleshieldError(
                f"width={width} and height={height} imply no data, got {byte_count} bytes"
            )
        return
    _validate_point_fields(message.fields, point_step)
    row_size = width * point_step
    # Padding beyond any alignment means that width omits points.
    if not 0 <= row_step - row_size < max(point_step + 1, _MAX_ROW_ALIGNMENT):
        raise RuleshieldError(
            f"width={width} and point_step={point_step} imply row_step={row_size}, got {row_step}"
        )
    if byte_count != height * row_step:
        raise RuleshieldError(
            f"height={height} and row_step={row_step} imply {height * row_step} bytes of data, "
            f"got {byte_count}"
        )


def _validate_point_fields(fields: Any, point_step: int) -> None:
    coordinate_spans = []
    for field in fields:
        end = field.offset + _DATATYPE_SIZES.get(field.datatype, 0) * max(field.count, 1)
        if end > point_step:
            raise RuleshieldError(
                f"field '{field.name}' ends at byte {end}, beyond point_step={point_step}"
            )
        if field.name in ("x", "y", "z"):
            coordinate_spans.append((field.offset, end, field.name))
    for (_, end, name), (next_start, _, next_name) in pairwise(sorted(coordinate_spans)):
        if next_start < end:
            raise RuleshieldError(f"fields '{name}' and '{next_name}' overlap at byte {next_start}")


def _format_angles(message: Any) -> str:
    return (
        f"angle_min={message.angle_min:g}, angle_max={message.angle_max:g} and "
        f"angle_increment={message.angle_increment:g}"
    )
