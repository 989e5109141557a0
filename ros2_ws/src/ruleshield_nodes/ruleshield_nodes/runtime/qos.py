"""QoS profiles that several nodes use."""

from rclpy.qos import DurabilityPolicy, QoSProfile

#: Reliable, with a queue that is deep enough for a recorder that lags.
LOCK_STEP_QOS = QoSProfile(depth=1000)


def make_latched_qos(depth: int) -> QoSProfile:
    """Return a transient-local profile, which delivers the last ``depth`` messages on joining."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
