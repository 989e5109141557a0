"""Convert velocity commands and timestamps to ROS messages."""

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Twist, Vector3

from ruleshield.robot.events import SECOND, Command


def command_to_twist(command: Command) -> Twist:
    """Return ``command`` as a Twist, in m/s and rad/s."""
    vx, vy, wz, vz, wx, wy = map(float, command)
    return Twist(linear=Vector3(x=vx, y=vy, z=vz), angular=Vector3(x=wx, y=wy, z=wz))


def nanoseconds_to_time(nanoseconds: int) -> Time:
    return Time(sec=nanoseconds // SECOND, nanosec=nanoseconds % SECOND)
