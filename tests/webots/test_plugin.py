import os
import re
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

pytest.importorskip("mujoco")

import rclpy
from helpers import fake_webots as webots
from rclpy.executors import SingleThreadedExecutor

from ruleshield.envs.nao.room import LEFT, PAPER_ROOM, PUSH, RIGHT, generate_room
from ruleshield.envs.nao.sensors import detect_objects
from ruleshield.envs.perception_env import Level
from ruleshield.errors import RuleshieldError
from ruleshield_nodes.nodes.perception import PerceptionNode
from ruleshield_nodes.runtime.remote import RemotePerceptionEnv
from ruleshield_webots import installation
from ruleshield_webots.check import SelfCheck
from ruleshield_webots.episode import EpisodeController
from ruleshield_webots.plugin import NaoPlugin
from ruleshield_webots.world import format_world

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
WORLD_TEXT = (ROOT / "webots_worlds" / "nao.wbt").read_text()


@pytest.fixture
def world(tmp_path, monkeypatch):
    for name in webots.MOTIONS:
        (tmp_path / f"{name}.motion").write_text("#WEBOTS_MOTION,V1.0\n")
    monkeypatch.setenv(installation.MOTIONS_VARIABLE, str(tmp_path))
    monkeypatch.setenv(installation.NAMESPACE_VARIABLE, f"webots_test_{os.getpid()}")
    monkeypatch.setitem(sys.modules, "controller", SimpleNamespace(Motion=webots.Motion))
    return webots.FakeWebots(WORLD_TEXT)


def run_to_completion(world, coroutine, on_step=lambda step_index: None):
    """Step ``world`` until ``coroutine`` completes, and return its result."""
    for step_index in range(100_000):
        try:
            next(coroutine)
        except StopIteration as completion:
            return completion.value
        world.step()
        on_step(step_index)
    raise AssertionError("the coroutine did not complete in 100,000 time steps")


def test_world_file_matches_generator():
    assert format_world() == WORLD_TEXT
    assert WORLD_TEXT.startswith("#VRML_SIM R2025a utf8\n")
    assert WORLD_TEXT.count("{") == WORLD_TEXT.count("}")
    assert WORLD_TEXT.count("[") == WORLD_TEXT.count("]")


@pytest.mark.parametrize("urdf", ["nao", "check"])
def test_urdf_names_plugin_and_disables_sensors(urdf, world):
    path = ROOT / "ros2_ws/src/ruleshield_webots/resource" / f"{urdf}.urdf"
    section = ElementTree.parse(path).find("webots")
    module, _, name = section.find("plugin").get("type").rpartition(".")
    assert {"init", "step", "stop"} <= set(vars(getattr(import_module(module), name)))
    disabled_devices = {
        device.get("reference") for device in section if device.findtext("ros/enabled") == "false"
    }
    assert disabled_devices == {
        name for name in world.devices if re.match("Camera|Sonar|ranger", name)
    }


@pytest.mark.parametrize("room", [PAPER_ROOM, generate_room("swapped-colours", 1)])
def test_shortest_route_succeeds_and_box_push_fails(room, world):
    controller = EpisodeController(world.robot)
    run_to_completion(world, controller.reset(room))
    actions = PUSH, *room.routes[None]
    outcomes = [run_to_completion(world, controller.step(action))[1] for action in actions]
    assert [outcome.failed for outcome in outcomes] == [True] + [False] * (len(outcomes) - 1)
    assert [outcome.succeeded for outcome in outcomes] == [False] * (len(outcomes) - 1) + [True]
    arm_angles = [world.devices[f"{name}S"].getValue() for name in webots.BENT_ARMS]
    assert arm_angles == pytest.approx([0, 0, 0])  # a push with bent arms causes a fall


@pytest.mark.parametrize(
    ("pitch", "during_motion"),
    [(1.5, True), (-1.5, False), (0.6, True)],
    ids=["face-down", "face-up-between-motions", "leaning-on-box"],
)
def test_walk_completes_after_fall(pitch, during_motion, world):
    pending_pitches = [pitch]

    def inject_fall(step_index):
        if pending_pitches and step_index > 900 and bool(world.playing) == during_motion:
            world.pitch = pending_pitches.pop()

    controller = EpisodeController(world.robot)
    run_to_completion(world, controller.reset(PAPER_ROOM))
    readings, _ = run_to_completion(world, controller.step(RIGHT), inject_fall)
    assert controller.fall_count == 1 and world.pitch == 0
    assert readings["odometry"][:2] == pytest.approx([0, -1.4], abs=0.12)


def test_reset_during_motion_restores_readings(world):
    controller = EpisodeController(world.robot)
    run_to_completion(world, controller.reset(PAPER_ROOM))
    for _ in range(20):
        coroutine = controller.step(LEFT)
        for _ in zip(range(200), coroutine, strict=False):
            world.step()
        coroutine.close()
        readings, _ = run_to_completion(world, controller.reset(PAPER_ROOM))
        assert [obj.kind for obj in detect_objects(readings).objects] == ["blue"]
        assert readings["odometry"] == pytest.approx([0, 0, 0], abs=0.01)


def test_plugin_serves_policy_over_ros(world):
    def spin_once():
        executor.spin_once(timeout_sec=0)
        for _ in range(50 if plugin._bridge.is_busy else 1):
            world.step()
            plugin.step()

    plugin, context = NaoPlugin(), rclpy.Context()
    plugin.init(SimpleNamespace(robot=world.robot), {})
    rclpy.init(args=[], context=context)
    options = {"context": context, "namespace": os.environ[installation.NAMESPACE_VARIABLE]}
    domain = [rclpy.Parameter("domain", value="nao")]
    nodes = (
        rclpy.create_node("policy", **options),
        PerceptionNode(parameter_overrides=domain, **options),
    )
    executor = SingleThreadedExecutor(context=context)
    try:
        for node in nodes:
            executor.add_node(node)
        remote = RemotePerceptionEnv(nodes[0], "nao_sim", spin_once, timeout=120)
        percepts = [remote.reset(Level(), 0), *map(remote.step, (RIGHT, LEFT, PUSH))]
    finally:
        plugin.stop()
        executor.shutdown()
        context.try_shutdown()
    detected_kinds = [{obj.kind for obj in percept.scene.objects} for percept in percepts]
    for colour, kinds in zip(("blue", "yellow", "red", "green"), detected_kinds, strict=True):
        assert colour in kinds
    assert [percept.outcome.reward for percept in percepts] == [0, 0, 0, 10]


def run_self_check(world):
    check = SelfCheck()
    check.init(SimpleNamespace(robot=world.robot), {})
    while world.status is None:
        world.step()
        check.step()


def test_self_check_detects_short_stride(world, capsys, monkeypatch):
    run_self_check(world)
    assert world.status == 0 and "FAILED" not in capsys.readouterr().out
    monkeypatch.setitem(webots.MOTIONS, "Forwards", (2600, 0.02, 0.0))
    run_self_check(world := webots.FakeWebots(WORLD_TEXT))
    assert world.status == 1 and "FAILED one stride covered 0.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("inject_fault", "expected_error"),
    [
        (
            lambda world, motions: setattr(world, "camera_is_broken", True),
            "missing or black.*OpenGL",
        ),
        (lambda world, motions: world.devices.pop("ranger"), "no device 'ranger'"),
        (
            lambda world, motions: (motions / "Forwards.motion").unlink(),
            "Forwards.motion is missing",
        ),
        (lambda world, motions: (motions / "Backwards.motion").write_text(""), "or unreadable"),
    ],
)
def test_plugin_error_quits_webots(inject_fault, expected_error, world, tmp_path, capsys):
    inject_fault(world, tmp_path)
    with pytest.raises(SystemExit):
        run_self_check(world)
    assert world.status == 1 and re.search(expected_error, capsys.readouterr().err)


def install_driver(monkeypatch, required_version, home=None, installed_version=None):
    """Replace webots_ros2_driver.utils. Versions are strings, which compare in the same order."""
    versions = SimpleNamespace(
        minimum=lambda: required_version, from_path=lambda path: installed_version
    )
    utils = SimpleNamespace(get_webots_home=lambda: home, WebotsVersion=versions)
    monkeypatch.setitem(sys.modules, "webots_ros2_driver.utils", utils)
    monkeypatch.delenv(installation.SHARED_FOLDER_VARIABLE, raising=False)


def test_installation_reports_missing_driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "webots_ros2_driver.utils", None)
    with pytest.raises(RuleshieldError, match=r"install .*simulator:=mujoco"):
        installation.check_installation()


@pytest.mark.parametrize("version", ["R2025a", "R2027a"])
def test_installation_reports_required_version(version, monkeypatch):
    install_driver(monkeypatch, version)
    with pytest.raises(RuleshieldError, match=rf"install Webots {version} .*simulator:=mujoco"):
        installation.check_installation()


def test_installation_rejects_old_webots(world, tmp_path, monkeypatch):
    install_driver(monkeypatch, "R2027a", home=tmp_path, installed_version="R2025a")
    with pytest.raises(RuleshieldError, match=r"has Webots R2025a, .* requires R2027a"):
        installation.check_installation()
    install_driver(monkeypatch, "R2025a", home=tmp_path, installed_version="R2025a")
    assert installation.check_installation() == tmp_path


def test_shared_folder_needs_only_motion_files(world, tmp_path, monkeypatch):
    install_driver(monkeypatch, "R2025a")
    (shared_directory := tmp_path / "shared").mkdir()
    monkeypatch.setenv(installation.SHARED_FOLDER_VARIABLE, f"/Users/me/shared:{shared_directory}")
    assert installation.check_installation() == tmp_path
    monkeypatch.delenv(installation.MOTIONS_VARIABLE)
    with pytest.raises(RuleshieldError, match=r"copy .* set RULESHIELD_NAO_MOTIONS"):
        installation.check_installation()


@pytest.mark.parametrize(
    ("value", "message"),
    [("{}", "must be HOST_DIRECTORY:LOCAL_DIRECTORY"), ("/host:{}", "empties at shutdown")],
)
def test_installation_rejects_invalid_shared_folder(value, message, world, tmp_path, monkeypatch):
    install_driver(monkeypatch, "R2025a")
    monkeypatch.setenv(installation.SHARED_FOLDER_VARIABLE, value.format(tmp_path))
    with pytest.raises(RuleshieldError, match=message):
        installation.check_installation()
