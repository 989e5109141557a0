import math
import shutil
import signal
import time
from array import array
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Twist, TwistStamped
from helpers.node_harness import open_node_harness
from helpers.shield_harness import FORWARD, make_placement, make_robot_rules, make_scan
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message, serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Joy, PointCloud2, PointField, Range
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from vision_msgs import msg as vision
from visualization_msgs.msg import MarkerArray

from ruleshield.config import apply_overrides
from ruleshield.robot.decision import Cause
from ruleshield.robot.events import (
    SECOND,
    STOP,
    ClearObstacleMemory,
    ClockReading,
    Command,
    Detection,
    Detections,
    Link,
    Odometry,
    Placement,
    Transforms,
)
from ruleshield.robot.journal import Entry, checksum, entry_of, event_of
from ruleshield.robot.messages import Translator, stamp_to_nanoseconds, twist_to_command
from ruleshield.robot.rules import SHIPPED_RULES_PATH, Rulebook
from ruleshield.robot.settings import ShieldNodeSettings, Topics, VelocitySettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.rules.serialization import parse_rules
from ruleshield_interfaces.msg import ShieldConfig, ShieldDecision, ShieldState
from ruleshield_nodes.conversions.commands import nanoseconds_to_time
from ruleshield_nodes.conversions.sensors import event_to_message
from ruleshield_nodes.runtime.qos import make_latched_qos
from ruleshield_nodes.shield import inputs, rule_manager
from ruleshield_nodes.shield.command_types import select_command_type
from ruleshield_nodes.shield.status_publisher import select_diagnostic_level

pytestmark = pytest.mark.slow

LAUNCH_DIRECTORY = Path(__file__).parents[2] / "launch"
BLOCKED_SCAN = make_scan(0.4 + 0j)


@pytest.fixture(scope="module")
def default_harness(tmp_path_factory):
    with open_node_harness(tmp_path_factory.mktemp("shield")) as harness:
        harness.start()
        yield harness


@pytest.fixture
def active_harness(default_harness):
    """The harness of a shield with default parameters that is passing a forward command."""
    default_harness.scan, default_harness.clock = make_scan(), time.time_ns
    default_harness.drive()
    return default_harness


@pytest.fixture
def harness(tmp_path):
    with open_node_harness(tmp_path) as harness:
        yield harness


def test_startup_logs_default_settings(active_harness):
    assert "radius 0.3 m" in active_harness.log
    assert "braking 0.5 m/s², command latency 0.2 s" in active_harness.log
    assert "sensor timeout 1 s, command timeout 1 s" in active_harness.log


def test_diagnostics_report_missing_pose(active_harness):
    active_harness.wait_until(
        lambda: active_harness.diagnostics.get("pose", "").startswith("no odometry")
    )


def test_stale_sensor_stops_robot(active_harness):
    active_harness.scan = None
    active_harness.wait_until_stopped("stale_sensor")
    assert "/scan'" in active_harness.state.detail


@pytest.mark.parametrize("clock", [lambda: 12 * SECOND, lambda: time.time_ns() + 90 * SECOND])
def test_clock_mismatch_suggests_use_sim_time(active_harness, clock):
    active_harness.clock = clock
    active_harness.wait_until_stopped("stale_sensor")
    active_harness.wait_until(lambda: "use_sim_time" in active_harness.state.detail)


def test_non_finite_command_stops_and_warns_once(active_harness):
    for command in (Command(math.nan), Command(wz=math.inf)):
        active_harness.command = command
        active_harness.wait_until_stopped("bad_command")
        active_harness.drive()
    assert active_harness.log.count("bad_command") == 1


def test_command_timeout_publishes_final_zero(active_harness):
    active_harness.command = None
    active_harness.wait_until(lambda: active_harness.outputs[-1] == STOP)
    count = len(active_harness.outputs)
    active_harness.spin_for(0.5)
    assert len(active_harness.outputs) == count


def test_state_and_diagnostics_report_blocking_rule(active_harness):
    active_harness.scan = BLOCKED_SCAN
    active_harness.wait_until(
        lambda: (
            float(active_harness.diagnostics.get("seconds blocked", 0)) > 1
            and active_harness.diagnostics["rule"]
        )
    )
    rule = active_harness.diagnostics["rule"]
    assert "passes_within" in rule
    late_states = []
    active_harness.node.create_subscription(
        ShieldState, "shield/state", late_states.append, make_latched_qos(1)
    )
    active_harness.wait_until(lambda: late_states and late_states[-1].cause == "rule")
    state = late_states[-1]
    assert (twist_to_command(state.input), twist_to_command(state.output)) == (FORWARD, STOP)
    assert (state.rule, state.object_class) == (rule, "obstacle")
    assert state.object_x == pytest.approx(0.4)


def test_markers_and_state_update_without_commands(active_harness):
    active_harness.command, active_harness.scan = None, make_scan(1.5j)
    markers = active_harness.subscribe(MarkerArray, "shield/markers")

    def get_obstacle_points():
        return [
            (round(point.x, 1), round(point.y, 1))
            for marker in markers[-1].markers
            if marker.ns == "obstacles"
            for point in marker.points
        ]

    active_harness.wait_until(lambda: markers and get_obstacle_points() == [(0.0, 1.5)])
    stamp = stamp_to_nanoseconds(active_harness.state.stamp)
    active_harness.wait_until(lambda: stamp_to_nanoseconds(active_harness.state.stamp) > stamp)


def test_disable_and_deactivate_stop_robot(active_harness):
    active_harness.call_service(SetBool, data=False)
    active_harness.wait_until_stopped("disabled")
    active_harness.wait_for_output(STOP)
    active_harness.call_service(SetBool, data=True)
    active_harness.drive()
    for transition in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_ACTIVATE):
        assert active_harness.call_service(
            ChangeState, transition=Transition(id=transition)
        ).success
        if transition == Transition.TRANSITION_DEACTIVATE:
            active_harness.wait_until_stopped("inactive")
    active_harness.drive()


def test_missing_transform_stops_robot(active_harness):
    active_harness.scan = make_scan(frame="laser")
    active_harness.wait_until_stopped("no_transform")
    active_harness.wait_for_output(STOP)
    mount = Transforms("", True, (Link("base_link", "laser", 0, make_placement(0.1)),))
    active_harness.publish("tf_static", event_to_message(mount), make_latched_qos(1))
    active_harness.drive()


def test_best_effort_scan_stops_last_command(harness):
    harness.publish("scan", event_to_message(make_scan()), qos_profile_sensor_data)
    harness.publish("cmd_vel_raw", TwistStamped().twist, qos_profile_sensor_data)
    harness.scan = None
    harness.start(command_timeout=0, sensor_timeout=60)
    harness.command = FORWARD
    harness.wait_until_stopped("no_sensor")
    harness.scan = make_scan()
    harness.drive()
    harness.command = None
    harness.spin_for(1.3)
    assert harness.outputs[-1] == FORWARD
    harness.scan = BLOCKED_SCAN
    harness.wait_until_stopped("rule")


def make_cloud_message(header, *points):
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate("xyz")
    ]
    data = array("B", array("f", [value for point in points for value in point]).tobytes())
    shape = {"height": 1, "width": len(points), "point_step": 12, "row_step": len(data)}
    return PointCloud2(header=header, fields=fields, data=data, **shape)


def test_each_sensor_type_stops_robot(harness):
    readings = SimpleNamespace(echo=4.0, point=(3.0, 0.0, 0.3), kind="box")
    camera = Link("base_link", "optical", 0, Placement((0.0, 0.0, 0.5), (-0.5, 0.5, -0.5, 0.5)))

    def publish_sensors():
        header = Header(stamp=nanoseconds_to_time(harness.clock()), frame_id="base_link")
        cone = {"field_of_view": 0.5, "min_range": 0.02, "max_range": 4.0}
        harness.publish("sonar", Range(header=header, range=readings.echo, **cone))
        harness.publish(
            "points", make_cloud_message(header, readings.point), qos_profile_sensor_data
        )
        box = vision.Detection2D(results=[vision.ObjectHypothesisWithPose()])
        box.results[0].hypothesis.class_id = readings.kind
        box.bbox.center.position.x, box.bbox.size_x = 40.0, 80.0
        header = Header(stamp=header.stamp, frame_id="optical")
        harness.publish("boxes", vision.Detection2DArray(header=header, detections=[box]))

    harness.tick_callback, harness.scan = publish_sensors, make_scan(0.35 + 0.34j)
    harness.publish(
        "tf_static", event_to_message(Transforms("", True, (camera,))), make_latched_qos(1)
    )
    topics = {"topics__ranges": "sonar", "topics__clouds": "points", "topics__detections": "boxes"}
    # No ray of the one-point cloud clears its previous point, so the memory must expire.
    harness.start(**topics, camera_fx=320, camera_cx=320, memory=0.1, sensor_timeout=60)
    for unsafe_readings, expected_class in [
        ({"echo": 0.4}, "obstacle"),
        ({"point": (0.4, 0.0, 0.3)}, "obstacle"),
        ({"kind": "person"}, "person"),
    ]:
        harness.drive(Command(0.3))
        safe_readings = vars(readings).copy()
        vars(readings).update(unsafe_readings)
        harness.wait_until(lambda kind=expected_class: harness.state.object_class == kind)
        harness.wait_until(lambda: harness.outputs[-1].vx < 0.3)
        vars(readings).update(safe_readings)


def test_empty_topic_name_is_dropped(harness):
    settings = ShieldNodeSettings(Topics(scans=("",), ranges=("sonar",)))
    resolved = inputs.resolve_topic_names(harness.node, settings)
    assert resolved.topics.sensors == (f"{harness.namespace}/sonar",)


def test_point_clouds_are_rate_limited(harness, monkeypatch):
    clock, processed_stamps = [1.0], []

    def process_in_one_second(cloud):
        processed_stamps.append(cloud.stamp)
        clock[0] += 1

    monkeypatch.setattr(inputs, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    inputs.InputSubscriptions(
        harness.node, ShieldNodeSettings(Topics(scans=(), clouds=("dense",))), process_in_one_second
    )
    (subscription,) = (item for item in harness.node.subscriptions if item.topic == "dense")
    for stamp in range(7):
        subscription.callback(
            make_cloud_message(Header(stamp=nanoseconds_to_time(stamp)), (1.0, 0.0, 0.3))
        )
        clock[0] += 0.4
    assert processed_stamps == [0, 3, 6]


@pytest.mark.parametrize(
    ("stamped_in", "stamped_out", "exit_signal"),
    [(False, True, signal.SIGINT), (True, False, signal.SIGTERM), (True, True, signal.SIGHUP)],
)
def test_exit_signal_publishes_zero(tmp_path, stamped_in, stamped_out, exit_signal):
    with open_node_harness(tmp_path, stamped_in=stamped_in, stamped_out=stamped_out) as harness:
        process = harness.start(
            stamped_in=stamped_in, stamped_out=stamped_out, command_timeout=0, sensor_timeout=60
        )
        harness.drive()
        process.send_signal(exit_signal)
        harness.wait_until(lambda: process.poll() is not None and harness.outputs[-1] == STOP)
        assert process.returncode == 0


def test_type_mismatch_names_parameter(tmp_path):
    with open_node_harness(tmp_path, stamped_in=True, stamped_out=True) as harness:
        harness.command = FORWARD
        harness.start(stamped_in=False, stamped_out=False)
        harness.wait_until(
            lambda: all(f"set stamped_{side} to true" in harness.log for side in ("in", "out"))
        )


def wait_for_forward_motion(harness):
    harness.command = FORWARD
    harness.received["cmd_vel"].clear()
    harness.wait_until(lambda: any(output.vx > 0 for output in harness.outputs))


@pytest.mark.parametrize(("stamped_in", "stamped_out"), [(True, False), (True, True)])
def test_message_types_are_detected_from_peers(tmp_path, stamped_in, stamped_out):
    with open_node_harness(tmp_path, stamped_in=stamped_in, stamped_out=stamped_out) as harness:
        harness.start(arguments=["--params-file", LAUNCH_DIRECTORY / "shield.yaml"])
        wait_for_forward_motion(harness)
        harness.received["diagnostics"].clear()
        harness.wait_until(lambda: harness.diagnostics)
        assert "is used as" not in harness.diagnostics["message"]
        assert "bypasses" not in harness.diagnostics["message"]


def test_command_type_follows_replaced_publisher(harness):
    harness.start()
    for stamped in (False, True, False):
        harness.stamped_in = stamped
        wait_for_forward_motion(harness)
        harness.command = None
        harness.node.destroy_publisher(harness.publishers.pop("cmd_vel_raw"))
        harness.wait_until_stopped("command_timeout")


@pytest.mark.parametrize(
    ("peers", "expected"),
    [
        ([], Twist),
        ([("base", "TwistStamped")], TwistStamped),
        ([("base", "TwistStamped"), ("recorder_inputs", "Twist")], TwistStamped),
        ([("base", "Twist"), ("logger", "TwistStamped")], Twist),
        ([("base", "Vector3")], Twist),
    ],
)
def test_command_type_requires_peer_agreement(peers, expected):
    endpoints = [
        SimpleNamespace(node_name=name, topic_type=f"geometry_msgs/msg/{type_name}")
        for name, type_name in peers
    ]
    assert select_command_type(Twist, endpoints) is expected


def test_diagnostics_name_bypassing_publisher(active_harness):
    publisher = active_harness.node.create_publisher(Twist, "cmd_vel", 1)
    try:
        active_harness.wait_until(
            lambda: "bypasses the shield: harness" in active_harness.diagnostics.get("message", "")
        )
    finally:
        active_harness.node.destroy_publisher(publisher)


def test_diagnostic_level_is_ok_only_without_cause():
    causes = {value for name, value in vars(Cause).items() if name.isupper()} | {"future_cause"}
    levels = {cause: select_diagnostic_level(cause, False, False) for cause in causes}
    assert [cause for cause in causes if levels[cause] == DiagnosticStatus.OK] == [Cause.NONE]
    assert select_diagnostic_level(Cause.NONE, False, True) == DiagnosticStatus.WARN
    assert select_diagnostic_level(Cause.NONE, True, False) == DiagnosticStatus.ERROR


def test_clear_obstacle_memory_releases_robot(harness):
    decisions = harness.subscribe(ShieldDecision, "shield/decisions", make_latched_qos(1000))
    odometry = Odometry("odom", 0, make_placement(0.0))
    harness.tick_callback = lambda: harness.publish(
        "odom", event_to_message(odometry._replace(stamp=harness.clock()))
    )
    harness.scan, harness.command = BLOCKED_SCAN, FORWARD
    harness.start(sensor_timeout=60, command_timeout=0)
    harness.wait_until(
        lambda: harness.state.object_class == "obstacle" and harness.outputs[-1:] == [STOP]
    )
    ranges = BLOCKED_SCAN.ranges.copy()
    ranges[ranges < 1.0] = math.nan  # an invalid reading does not clear the obstacle
    harness.scan = BLOCKED_SCAN._replace(ranges=ranges)
    harness.spin_for(1.0)
    assert harness.outputs[-1] == STOP

    assert harness.call_service(Trigger).success
    wait_for_forward_motion(harness)
    kind = entry_of(ClearObstacleMemory(), ClockReading(0, 0)).kind
    harness.wait_until(
        lambda: any(item.kind == kind for decision in decisions for item in decision.journal)
    )


def test_simulated_time_sets_stamps_and_pause_stops_robot(tmp_path):
    with open_node_harness(tmp_path, stamped_out=True) as harness:
        harness.clock = lambda: 12 * SECOND
        harness.tick_callback = lambda: harness.publish(
            "clock", Clock(clock=nanoseconds_to_time(harness.clock()))
        )
        harness.start(use_sim_time=True, stamped_out=True)
        harness.drive()
        assert stamp_to_nanoseconds(harness.received["cmd_vel"][-1].header.stamp) == 12 * SECOND
        harness.scan = harness.command = None
        harness.wait_until_stopped("stale_sensor")


def test_rule_file_reloads_only_valid_edits(harness):
    path = harness.directory / "user_rules.pl"
    harness.start(rules=path)
    harness.command = FORWARD
    harness.wait_until_stopped("no_rules")
    assert "user_rules.pl" in harness.state.detail
    path.write_text(SHIPPED_RULES_PATH.read_text())
    harness.drive()
    path.write_text(SHIPPED_RULES_PATH.read_text() + "unsafe(forward).")
    harness.wait_until_stopped("rule")
    path.write_text("")
    harness.wait_until(
        lambda: "the previous rules remain active" in harness.diagnostics.get("message", "")
    )
    harness.wait_until_stopped("rule")


def test_learned_rule_survives_sigkill(harness):
    stove = Detection("stove", make_placement(0.6, 0.6), (0.2, 0.2, 0.5))
    harness.tick_callback = lambda: [
        harness.publish(
            "seen", event_to_message(Detections("", harness.clock(), "base_link", (stove,)))
        ),
        harness.publish("pad", Joy(buttons=[0, int(pressed)])),
    ]
    pressed, parameters = False, {"topics__detections": "seen", "topics__failures": "pad:buttons"}
    shield = harness.start(**parameters, sensor_timeout=60, command_timeout=0)
    harness.start("rule_induction")
    harness.drive()
    while not harness.state.rule:  # retry until the two nodes have discovered each other
        failure_count = harness.state.failures
        harness.spin_for(0.5)
        pressed = True
        harness.wait_until(lambda count=failure_count: harness.state.failures > count)
        pressed = False  # learning starts 1 s after the release
        harness.wait_until(lambda: not harness.state.learning)
        harness.spin_for(0.2)
    rule = harness.state.rule
    assert "object(O, stove)" in rule
    shield.kill()
    shield.wait()
    parameters["rules"] = shutil.copy(SHIPPED_RULES_PATH, harness.directory / "user_rules.pl")
    harness.start(**parameters, sensor_timeout=60, command_timeout=0)
    harness.wait_until(lambda: (harness.state.failures, harness.state.rule) == (0, rule))
    harness.drive(Command(-0.3))


@pytest.mark.parametrize("is_writable", [False, True])
def test_rule_manager_close_saves_or_logs_rules(tmp_path, is_writable):
    blocking_file = tmp_path / "output"  # a file where the directory must be created
    blocking_file.touch()
    node = mock.Mock()
    learned_path = blocking_file / "learned.pl"
    with mock.patch.object(rule_manager, "_POLL_PERIOD", 60):
        manager = rule_manager.RuleManager(
            node, ShieldNodeSettings(learned_rules=str(learned_path))
        )
        manager._store.add_rules(make_robot_rules("unsafe(turn) :- at_least(turn_rate, sharp)."))
        if is_writable:
            blocking_file.unlink()
        manager.close()
    assert learned_path.exists() == is_writable
    assert ("are lost" in str(node.get_logger().error.call_args)) != is_writable


def test_journal_replays_every_decision(harness):
    decisions = harness.subscribe(ShieldDecision, "shield/decisions", make_latched_qos(1000))
    configs = harness.subscribe(ShieldConfig, "shield/config", make_latched_qos(10))
    published = []
    harness.scan = None
    harness.command = Command(0.8, wz=0.1)

    def publish_sensors():
        x = len(published) % 40 / 40
        for event in (Odometry("odom", 0, make_placement(x)), make_scan(wall=1.4 - x)):
            message = event_to_message(event._replace(stamp=harness.clock()))
            published.append((f"{harness.namespace}/{event.topic}", message))
            harness.publish(event.topic, message)

    harness.tick_callback = publish_sensors
    harness.start()
    harness.wait_until(
        lambda: configs and len({item.state.output.linear.x for item in decisions}) > 5
    )
    settings = apply_overrides(
        VelocitySettings(), dict(zip(configs[0].keys, configs[0].values, strict=True))
    )
    received = [
        (topic, deserialize_message(serialize_message(message), type(message)))
        for topic, message in published
    ]
    events = [Translator(settings)(*message) for message in received]
    messages = {(event.topic, checksum(event)): event for event in events}
    rulebooks = {
        config.rule_version: Rulebook(parse_rules(config.rules, "rules")) for config in configs
    }
    shield = VelocityShield(settings, None)
    assert [decision.sequence for decision in decisions] == list(range(len(decisions)))
    for recorded in decisions:
        state, replayed = recorded.state, None
        for item in recorded.journal:
            entry = Entry(*(getattr(item, field) for field in Entry._fields))
            event = event_of(
                entry, twist_to_command(state.input), lambda *key: messages[key], rulebooks.get
            )
            replayed = shield.step(event, entry.time, entry.steady)
        assert bool(replayed) == recorded.decided
        if replayed:
            assert replayed.allowed == twist_to_command(state.output)
            assert (*replayed.reason[:2], replayed.rule_version) == (
                state.cause,
                state.detail,
                state.rule_version,
            )
            assert replayed.allowed == replayed.command or state.detail
