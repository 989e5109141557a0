from array import array
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped
from helpers.shield_harness import FORWARD, ShieldHarness, make_placement, make_scan
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import serialize_message
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import Joy, PointCloud2, PointField, Range
from std_msgs.msg import Bool, Header, String
from vision_msgs import msg as vision

from ruleshield.robot.events import (
    SECOND,
    STOP,
    ClockReading,
    Command,
    Contact,
    Link,
    Odometry,
    Placement,
    Transforms,
    Unreadable,
)
from ruleshield.robot.journal import checksum, entry_of, event_of
from ruleshield.robot.messages import Translator
from ruleshield.robot.settings import Topics, VelocitySettings
from ruleshield_nodes.conversions.commands import command_to_twist, nanoseconds_to_time
from ruleshield_nodes.conversions.sensors import event_to_message
from ruleshield_nodes.shield.commands import unpack_twist

pytestmark = pytest.mark.slow

TOPICS = Topics(ranges=("sonar",), clouds=("cloud",), detections=("seen",))
translate = Translator(VelocitySettings(TOPICS, class_names=("person", "Fork Lift"), min_score=0.3))


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (make_scan(wall=1.0, stamp=12_345_678_901), "sensor_msgs/msg/LaserScan"),
        (Odometry("odom", 5, make_placement(1.0, 2.0, 0.3)), "nav_msgs/msg/Odometry"),
        (
            Transforms("/tf", False, (Link("a", "b", 7, make_placement(0.1)),)),
            "tf2_msgs/msg/TFMessage",
        ),
        (Contact("bump", True), "std_msgs/msg/Bool"),
    ],
)
def test_translator_equal_for_rclpy_and_rosbags(event, kind):
    store, data = get_typestore(Stores.ROS2_JAZZY), serialize_message(event_to_message(event))
    from_bag = translate(event.topic, store.deserialize_cdr(data, kind))
    from_ros = translate(event.topic, event_to_message(from_bag))
    assert type(from_bag) is type(event)
    assert from_bag[:3] == event[:3]
    assert checksum(from_bag) == checksum(from_ros)


@given(st.builds(Command, *[st.floats(allow_nan=False, allow_infinity=False)] * 6))
def test_twist_equal_for_plain_stamped_and_serialised(command):
    twist = command_to_twist(command)
    store = get_typestore(Stores.ROS2_JAZZY)
    name = "geometry_msgs/msg/Twist"
    big = store.serialize_cdr(
        store.deserialize_cdr(serialize_message(twist), name), name, little_endian=False
    )
    assert translate("cmd_vel_raw", TwistStamped(twist=twist)) == command
    assert translate("cmd_vel_raw", twist) == command
    assert unpack_twist(serialize_message(twist)) == unpack_twist(bytes(big)) == command


@pytest.mark.parametrize(("echo", "expected"), [(1.5, 1.5), (4.0, np.inf), (-np.inf, -np.inf)])
def test_range_fills_cone(echo, expected):
    scan = translate("sonar", Range(field_of_view=0.45, min_range=0.1, max_range=4.0, range=echo))
    assert set(scan.ranges) == {expected}
    assert (scan.angle_min, scan.angle_increment) == pytest.approx((-0.2, 0.05))


def test_cloud_supports_any_field_layout():
    rows = np.zeros((2, 3, 5), ">f4")
    rows[:, :2, 1:4] = np.arange(12).reshape(2, 2, 3)
    fields = [
        PointField(name=n, offset=o, datatype=7, count=1)
        for n, o in zip("zyx", (4, 8, 12), strict=True)
    ]
    cloud = PointCloud2(
        height=2, width=2, fields=fields, is_bigendian=True, point_step=20, row_step=60,
        data=array("B", rows.tobytes()),
    )  # fmt: skip
    assert (
        translate("cloud", cloud).points.tolist() == np.arange(12).reshape(4, 3)[:, ::-1].tolist()
    )
    cloud.data = cloud.data[:50]
    assert isinstance(translate("cloud", cloud), Unreadable)


def make_result(class_id, score, x=0.0):
    item = vision.ObjectHypothesisWithPose()
    item.hypothesis.class_id, item.hypothesis.score, item.pose.pose.position.x = class_id, score, x
    return item


def test_detection_class_is_best_result():
    results = [
        [],
        [make_result("0", 0.4), make_result("1", 0.9)],
        [make_result("17", 1.0)],
        [make_result("cat", 0.1)],
    ]
    boxes = [vision.Detection3D(results=items) for items in results]
    for box in boxes:
        box.bbox.center.position.x = 1.0
    event = translate("seen", vision.Detection3DArray(detections=boxes))
    assert [item.kind for item in event.objects] == ["unknown", "fork_lift", "class_17"]


def test_flat_detection_requires_pose():
    def make_flat_detection(x):
        return vision.Detection2DArray(
            detections=[vision.Detection2D(results=[make_result("Person", 1.0, x)])]
        )

    assert translate("seen", make_flat_detection(2.0)).objects[0][:2] == (
        "person",
        make_placement(2.0),
    )
    assert "results[].pose" in translate("seen", make_flat_detection(0.0)).problem


def test_image_box_takes_depth_from_lidar():
    robot = ShieldHarness(topics__detections="seen", camera_fx=320, camera_cx=320)
    box = vision.Detection2D(results=[make_result("person", 1.0)])
    box.bbox.center.position.x, box.bbox.size_x = 160.0, 60.0
    event = Translator(robot.shield.settings)("seen", vision.Detection2DArray(detections=[box]))
    robot.send_transform(Placement((0.0, 0.0, 0.5), (-0.5, 0.5, -0.5, 0.5)), child="optical")
    robot.send_scan(1 + 0.5j, 0.8 - 0.4j, wall=3.0)
    robot.send_reading(event._replace(frame="optical"))
    people = [obj.point for obj in robot.shield.around.get_objects() if obj.kind == "person"]
    assert people == [pytest.approx(1 + 0.5j, abs=0.02)]
    robot.send_reading(event._replace(frame="base_link"))
    assert "optical" in robot.send_event(Command(0.1)).reason.detail


def test_foxy_detection_layout_is_rejected():
    old = SimpleNamespace(results=[SimpleNamespace(id="person", score=0.9)])
    assert "before ROS 2 Humble" in translate("seen", SimpleNamespace(detections=[old])).problem


@pytest.mark.parametrize(
    ("source", "message", "active"),
    [
        ("hit", Bool(data=True), True),
        ("hit:data=false", Bool(data=True), False),
        ("hit:data=ESTOP", String(data="estop"), True),
        ("hit:buttons", Joy(buttons=[0, 0]), False),
        ("hit:buttons=2", Joy(buttons=[0, 2]), True),
        ("hit:linear.x", Twist(), False),
    ],
)
def test_failure_source_reads_any_field(source, message, active):
    reader = Translator(VelocitySettings(Topics(failures=(source,))))
    assert reader("hit", message) == Contact("hit", active)
    assert "no field" in reader("hit", Range()).problem


def make_stamped_command(robot, age, frame=""):
    header = Header(stamp=nanoseconds_to_time(robot.time - age * SECOND), frame_id=frame)
    return translate("cmd_vel_raw", TwistStamped(header=header, twist=command_to_twist(FORWARD)))


@pytest.mark.parametrize(
    ("age", "timeout", "cause"),
    [(0, 1, ""), (-50, 1, ""), (2, 1, "stale_command"), (2, 0, ""), (100, 1, "")],
)
def test_stale_command_is_stopped_unless_unstamped(age, timeout, cause):
    robot = ShieldHarness(command_timeout=timeout)
    robot.time -= SECOND // 10
    robot.send_scan()
    command = make_stamped_command(robot, age)
    replayed = event_of(entry_of(command, ClockReading(0, 0)), FORWARD, None, None)
    assert robot.get_cause(command) == robot.get_cause(replayed) == cause
    assert robot.get_allowed_command(command) == (STOP if cause else FORWARD)


@pytest.mark.parametrize(
    ("frame", "warnings"), [("joystick", 0), ("footprint", 0), ("laser", 1), ("odom", 1)]
)
def test_rotated_command_frame_warns(frame, warnings):
    robot = ShieldHarness()
    robot.send_transform(make_placement(z=-0.1), child="footprint")
    robot.send_transform(make_placement(yaw=1.0))
    robot.send_scan()
    assert robot.get_allowed_command(make_stamped_command(robot, 0, frame)) == FORWARD
    assert len(robot.shield.warnings) == warnings
