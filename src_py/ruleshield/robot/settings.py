"""The velocity shield's settings. Lengths are in metres, in the base frame: x ahead and y left."""

from dataclasses import dataclass

from ruleshield.config import declare_setting
from ruleshield.errors import RuleshieldError
from ruleshield.names import normalize_frame_id, normalize_topic_name

DEFAULT_RADIUS = 0.3
_SENSOR_KEYS = ("scans", "ranges", "clouds", "detections")


@dataclass(frozen=True)
class Topics:
    """The input topics. Every listed sensor is required: without it the robot stops."""

    command: str = declare_setting("cmd_vel_raw", "The commands to filter.")
    scans: tuple[str, ...] = declare_setting(("scan",), "LaserScan topics.")
    ranges: tuple[str, ...] = declare_setting((), "Range topics.")
    clouds: tuple[str, ...] = declare_setting((), "PointCloud2 topics.")
    detections: tuple[str, ...] = declare_setting(
        (), "vision_msgs Detection3DArray or 2DArray topics."
    )
    odometry: str = declare_setting(
        "odom", "Odometry. Without it, the pose comes from the transforms."
    )
    failures: tuple[str, ...] = declare_setting(
        ("bump",), "Failures, each as TOPIC[:FIELD[=VALUE]]."
    )
    tf: str = declare_setting("/tf", "Dynamic transforms.")
    tf_static: str = declare_setting("/tf_static", "Static transforms.")

    @property
    def sensors(self) -> tuple[str, ...]:
        return (*self.scans, *self.ranges, *self.clouds, *self.detections)

    @property
    def poses(self) -> tuple[str, ...]:
        return self.odometry, self.tf


@dataclass(frozen=True)
class VelocitySettings:
    """Every setting on which a decision depends, and so all that a replay needs."""

    topics: Topics = Topics()
    base_frame: str = declare_setting(
        "base_link", "The frame of the commands and of the footprint."
    )
    odom_frame: str = declare_setting("odom", "The fixed frame in which returns are remembered.")
    radius: float = declare_setting(
        0.0, f"A round footprint. At 0 none is given, and {DEFAULT_RADIUS} m is assumed.", low=0
    )
    footprint: tuple[float, ...] = declare_setting(
        (), "A convex footprint: x and y of each corner."
    )
    padding: float = declare_setting(0.02, "Metres added on every side of the footprint.", low=0)
    masks: tuple[float, ...] = declare_setting(
        (), "Boxes to ignore: x_min, x_max, y_min, y_max of each."
    )
    braking: float = declare_setting(0.5, "The base's guaranteed deceleration, in m/s².", low=0.01)
    sensor_timeout: float = declare_setting(1.0, "Seconds until a sensor is stale.", low=0.01)
    command_timeout: float = declare_setting(
        1.0, "Seconds until a command expires; 0 is never.", low=0
    )
    memory: float = declare_setting(
        0.0, "Seconds until a return that no ray has cleared is discarded; 0 is never.", low=0
    )
    blind_speed: float = declare_setting(
        0.1, "The maximum speed into unobserved space, in m/s.", low=0
    )
    hysteresis: float = declare_setting(
        0.04, "Metres of extra clearance needed to speed up again.", low=0
    )
    min_height: float = declare_setting(
        0.05, "Returns less high than this above the floor are the floor."
    )
    max_height: float = declare_setting(1.5, "Returns higher than this pass over the robot.")
    min_score: float = declare_setting(0.0, "Detections with a lower score are ignored.")
    class_names: tuple[str, ...] = declare_setting(
        (), "The names of numeric class ids, from id 0 on."
    )
    camera_fx: float = declare_setting(
        0.0, "For 2D detections with no pose: CameraInfo's k[0].", low=0
    )
    camera_cx: float = declare_setting(
        0.0, "For 2D detections with no pose: CameraInfo's k[2].", low=0
    )
    report_only: bool = declare_setting(
        False, "Pass every command, and only report what would change."
    )
    command_latency: float = declare_setting(
        0.2, "Seconds until the base acts on a command.", low=0, high=5
    )
    no_echo: tuple[str, ...] = declare_setting(
        (), "Ranges that mean no echo, and so free space: VALUE or TOPIC=VALUE, such as 0 or nan."
    )
    floor_frame: str = declare_setting(
        "",
        "The frame from which heights are measured. Default: base_footprint, or else base_frame.",
    )
    evaluation_budget: int = declare_setting(
        4000, "Inference steps for the multi-object rules of one decision; past it, a stop.", low=1
    )

    def __post_init__(self) -> None:
        for key in ("base_frame", "odom_frame", "floor_frame"):
            object.__setattr__(self, key, normalize_frame_id(getattr(self, key)))
        for entry in self.no_echo:
            _parse_no_echo(entry, self.topics)
        if not self.topics.sensors:
            raise RuleshieldError("the shield needs a sensor: set topics.scans, ranges or clouds")
        for topic in filter(None, self.topics.sensors):
            kinds = [
                f"topics.{kind}" for kind in _SENSOR_KEYS if topic in getattr(self.topics, kind)
            ]
            if len(kinds) > 1:
                raise RuleshieldError(f"'{topic}' is in {' and '.join(kinds)}; keep it in one")
        if self.radius and self.footprint:
            raise RuleshieldError("give either radius or footprint, not both")
        intervals = zip(self.masks[::2], self.masks[1::2], strict=True)
        if len(self.masks) % 4 or any(low >= high for low, high in intervals):
            raise RuleshieldError(
                f"masks needs x_min, x_max, y_min, y_max for each box, got {list(self.masks)}"
            )
        if bool(self.camera_fx) != bool(self.camera_cx):
            raise RuleshieldError("give both camera_fx and camera_cx, or neither")
        if self.min_height >= self.max_height:
            raise RuleshieldError(
                f"min_height={self.min_height:g} must be below max_height={self.max_height:g}"
            )


@dataclass(frozen=True)
class CreditAssignmentSettings:
    """The commands and objects to which a failure is attributed."""

    lead: float = declare_setting(
        0.3, "Seconds before the point of no return in which commands count as causes.", low=0
    )
    horizon: float = declare_setting(
        4.0, "Seconds of history that are searched for the cause of a failure.", low=0.5
    )
    reach: float = declare_setting(
        1.0, "Metres within which a detected object can cause a failure.", low=0
    )
    obstacle_reach: float = declare_setting(0.3, "The same for a return of no known class.", low=0)
    history: int = declare_setting(
        1000, "Maximum number of distinct safe situations to keep.", low=0
    )


@dataclass(frozen=True)
class ShieldNodeSettings(VelocitySettings):
    """The ``shield`` node's parameters: also its output, its files and its learning."""

    output: str = declare_setting("cmd_vel", "The topic to which the base subscribes.")
    stamped_in: str = declare_setting(
        "auto", "true: TwistStamped commands; false: Twist; auto: detect it."
    )
    stamped_out: str = declare_setting(
        "auto", "The same for the base; auto follows its subscription."
    )
    rules: str = declare_setting(
        "", "Your rule file, in place of the shipped one. Edits take effect."
    )
    learned_rules: str = declare_setting(
        "", "The learner's file. Default: NAME.learned.pl beside yours, or else under ROS_HOME."
    )
    learn: bool = declare_setting(True, "Ask rule_induction for a rule after each failure.")
    blame: CreditAssignmentSettings = CreditAssignmentSettings()
    autostart: bool = declare_setting(True, "Configure and activate without a lifecycle manager.")


def get_no_echo_values(settings: VelocitySettings, topic: str) -> tuple[float, ...]:
    """Return the ranges with which the sensor on ``topic`` reports that a beam hit nothing."""
    entries = (_parse_no_echo(entry, settings.topics) for entry in settings.no_echo)
    return tuple(value for topics, value in entries if topic in topics)


def _parse_no_echo(entry: str, topics: Topics) -> tuple[list[str], float]:
    """Return the sensor topics to which ``VALUE`` or ``TOPIC=VALUE`` applies, and the value.

    A relative ``TOPIC`` matches in any namespace, since nodes and bags resolve the sensors' names.
    """
    topic_text, _, value_text = str(entry).rpartition("=")
    try:
        value = float(value_text)
    except ValueError:
        raise RuleshieldError(f"no_echo must be VALUE or TOPIC=VALUE, got {entry!r}") from None
    suffix = normalize_topic_name(topic_text, "/")
    return [t for t in topics.sensors if normalize_topic_name(t, "/").endswith(suffix)], value


def format_settings_summary(settings: VelocitySettings) -> str:
    """Return one line with the ``settings`` that the user must check against the robot."""
    outline = f"radius {settings.radius or DEFAULT_RADIUS:g} m"
    if settings.footprint:
        outline = f"footprint {list(settings.footprint)}"
    elif not settings.radius:
        outline += " (assumed: give radius or footprint)"
    mode = ", REPORT ONLY: every command passes" if settings.report_only else ""
    return (
        f"{outline}, braking {settings.braking:g} m/s², "
        f"command latency {settings.command_latency:g} s, sensor timeout "
        f"{settings.sensor_timeout:g} s, command timeout {settings.command_timeout:g} s{mode}"
    )
