"""Convert simulated sensor events to ROS messages: the inverse of ``ruleshield.robot.messages``."""

from typing import Any

from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from nav_msgs import msg as nav_msgs
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, Header
from tf2_msgs.msg import TFMessage
from vision_msgs import msg as vision_msgs

from ruleshield.robot.events import (
    Contact,
    Detection,
    Detections,
    Link,
    Observation,
    Odometry,
    Placement,
    Scan,
    Transforms,
)
from ruleshield_nodes.conversions.commands import nanoseconds_to_time
from ruleshield_nodes.conversions.messages import to_typed_array


def event_to_message(event: Observation) -> Any:
    """Return the message that the shield translates to ``event``."""
    if isinstance(event, Scan):
        return _scan_to_message(event)
    if isinstance(event, Detections):
        header = _make_header(event.stamp, event.frame)
        detections = [_detection_to_message(detection) for detection in event.objects]
        return vision_msgs.Detection3DArray(header=header, detections=detections)
    if isinstance(event, Odometry):
        header = _make_header(event.stamp, "odom")
        message = nav_msgs.Odometry(header=header, child_frame_id="base_link")
        message.pose.pose = _placement_to_pose(event.pose)
        return message
    if isinstance(event, Transforms):
        return TFMessage(transforms=[_link_to_transform(link) for link in event.links])
    if isinstance(event, Contact):
        return Bool(data=bool(event.active))
    raise TypeError(f"event has type {type(event).__name__}, which has no message conversion")


def _make_header(stamp: int, frame: str) -> Header:
    return Header(stamp=nanoseconds_to_time(stamp), frame_id=frame)


def _to_xyzw_fields(values: tuple[float, ...]) -> dict[str, float]:
    return dict(zip("xyzw", map(float, values), strict=False))


def _placement_to_pose(placement: Placement) -> Pose:
    position, orientation = map(_to_xyzw_fields, placement)
    return Pose(position=Point(**position), orientation=Quaternion(**orientation))


def _link_to_transform(link: Link) -> TransformStamped:
    position, orientation = map(_to_xyzw_fields, link.placement)
    return TransformStamped(
        header=_make_header(link.stamp, link.parent),
        child_frame_id=link.child,
        transform=Transform(translation=Vector3(**position), rotation=Quaternion(**orientation)),
    )


def _scan_to_message(scan: Scan) -> LaserScan:
    angle_max = scan.angle_min + scan.angle_increment * (len(scan.ranges) - 1)
    return LaserScan(
        header=_make_header(scan.stamp, scan.frame),
        angle_min=float(scan.angle_min),
        angle_max=float(angle_max),
        angle_increment=float(scan.angle_increment),
        range_min=float(scan.range_min),
        range_max=float(scan.range_max),
        ranges=to_typed_array(scan.ranges, "f"),
    )


def _detection_to_message(detection: Detection) -> vision_msgs.Detection3D:
    hypothesis = vision_msgs.ObjectHypothesis(class_id=detection.kind, score=1.0)
    size = Vector3(**_to_xyzw_fields(detection.size))
    return vision_msgs.Detection3D(
        results=[vision_msgs.ObjectHypothesisWithPose(hypothesis=hypothesis)],
        bbox=vision_msgs.BoundingBox3D(center=_placement_to_pose(detection.centre), size=size),
    )
