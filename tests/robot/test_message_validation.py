import math
from array import array

import numpy as np
import pytest
from helpers.shield_harness import ShieldHarness
from sensor_msgs.msg import LaserScan, PointCloud2, PointField, Range

from ruleshield.robot.events import Cloud, Scan, Unreadable
from ruleshield.robot.messages import Translator
from ruleshield.robot.settings import Topics, VelocitySettings

translate = Translator(VelocitySettings(Topics(ranges=("sonar",), clouds=("cloud",))))


def build_cloud(offsets=(0, 4, 8), byte_count=96, **overrides):
    fields = [
        PointField(name=name, offset=offset, datatype=PointField.FLOAT32, count=1)
        for name, offset in zip("xyz", offsets, strict=True)
    ]
    layout = {"height": 2, "width": 3, "point_step": 16, "row_step": 48, **overrides}
    return PointCloud2(fields=fields, data=array("B", bytes(byte_count)), **layout)


def build_scan(beam_count=250, **overrides):
    fields = {"angle_max": math.tau, "angle_increment": math.tau / 250, "range_max": 8.0}
    return LaserScan(ranges=[1.0] * beam_count, **fields | overrides)


def build_range(**overrides):
    return Range(**{"field_of_view": 0.4, "min_range": 0.1, "max_range": 4.0, **overrides})


@pytest.mark.parametrize(
    ("topic", "message", "field"),
    [
        ("cloud", build_cloud(row_step=0), "row_step"),
        ("cloud", build_cloud(row_step=0, height=1, width=6), "row_step"),
        ("cloud", build_cloud(row_step=32), "row_step"),
        ("cloud", build_cloud(height=1, width=1, row_step=960, byte_count=960), "row_step"),
        ("cloud", build_cloud(point_step=0), "point_step"),
        ("cloud", build_cloud(point_step=8, width=6), "point_step"),
        ("cloud", build_cloud(offsets=(0, 4, 14)), "point_step"),
        ("cloud", build_cloud(offsets=(0, 0, 0)), "overlap"),
        ("cloud", build_cloud(byte_count=92), "bytes of data"),
        ("cloud", build_cloud(height=1), "bytes of data"),
        ("cloud", build_cloud(width=0), "width=0"),
        ("scan", build_scan(125), "got 125"),
        ("scan", build_scan(500), "got 500"),
        ("scan", build_scan(0), "empty"),
        ("scan", build_scan(angle_increment=0.0), "angle_increment=0"),
        ("scan", build_scan(angle_increment=-math.tau / 250), "angle_increment"),
        ("scan", build_scan(360, angle_max=359.0, angle_increment=1.0), "radians"),
        ("scan", build_scan(angle_min=math.nan), "angle_min=nan"),
        ("scan", build_scan(range_max=0.0), "range_max"),
        ("scan", build_scan(range_min=9.0), "range_min"),
        ("sonar", build_range(max_range=0.0), "max_range"),
        ("sonar", build_range(min_range=math.nan), "min_range"),
        ("sonar", build_range(field_of_view=30.0), "field_of_view"),
        ("sonar", build_range(field_of_view=-0.4), "field_of_view"),
    ],
)
def test_inconsistent_message_is_unreadable(topic, message, field):
    event = translate(topic, message)
    assert isinstance(event, Unreadable)
    assert field in event.problem


@pytest.mark.parametrize(
    "message",
    [
        *map(build_scan, (240, 249, 250, 251, 260)),
        build_scan(angle_min=math.pi, angle_max=-math.pi, angle_increment=-math.tau / 250),
        build_scan(1, angle_max=0.0, angle_increment=0.0),
        build_scan(range_max=math.inf),
    ],
)
def test_scan_within_driver_tolerance_is_accepted(message):
    assert isinstance(translate("scan", message), Scan)


def test_empty_cloud_and_fixed_distance_range_are_accepted():
    assert isinstance(translate("cloud", build_cloud(width=0, byte_count=0)), Cloud)
    assert isinstance(translate("sonar", build_range(min_range=4.0, range=np.inf)), Scan)


def test_inconsistent_cloud_stops_robot():
    robot = ShieldHarness(topics__clouds="cloud")
    robot.send_scan()
    robot.send_event(translate("cloud", build_cloud(row_step=0)))
    assert robot.get_cause() == "bad_sensor"


def test_topic_and_frame_names_are_normalized():
    message = build_scan()
    message.header.frame_id = " /robot/laser"
    event = translate("/scan", message)
    assert (event.topic, event.frame) == ("scan", "robot/laser")
