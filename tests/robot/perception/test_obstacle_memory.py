"""An obstacle is cleared only by a ray that would have hit it."""

import math

import numpy as np
import pytest
from helpers.closed_loop import Box, DepthCamera, Lidar, Simulation, make_post, make_wall
from helpers.shield_harness import FORWARD, ShieldHarness, make_placement, make_scan

from ruleshield.robot.events import STOP, ClearObstacleMemory, Command, Odometry

pytestmark = pytest.mark.slow

SHELF = Box(2, 2.4, -1, 1, 0.25, 0.45)
KERB = Box(2, 2.3, -3, 3, 0.0, 0.17)
TILT = math.radians(30)

BLIND_ZONES = {
    "lidar gives 0": ([make_wall(2)], Lidar(range_min=0.45)),
    "lidar gives inf": ([make_wall(2)], Lidar(range_min=0.6, too_close=math.inf, noise=0.01)),
    "lidar gives -inf": ([make_post(2)], Lidar(range_min=0.6, too_close=-math.inf)),
    "camera level with shelf": ([SHELF], DepthCamera(height=0.35)),
    "camera under shelf": ([SHELF], DepthCamera(height=0.15, noise=0.005)),
    "camera over shelf": ([SHELF, make_wall(4)], DepthCamera(height=0.8, pitch=0.3)),
    "camera and board": ([SHELF._replace(z_min=0.44)], DepthCamera(height=0.7, pitch=0.4)),
    "camera and rack": (
        [SHELF, SHELF._replace(z_min=0.6, z_max=0.7), make_wall(4)],
        DepthCamera(height=0.5),
    ),
    "camera and wall": ([make_wall(2)], DepthCamera(height=0.5)),
    "tilted lidar and kerb": ([KERB], Lidar(height=0.8, pitch=TILT, span=math.pi, noise=0.01)),
}


@pytest.mark.parametrize("has_odometry", [True, False])
@pytest.mark.parametrize("name", BLIND_ZONES)
def test_obstacle_in_blind_zone_blocks_and_robot_can_back_away(name, has_odometry):
    simulation = Simulation(*BLIND_ZONES[name], has_odometry=has_odometry)
    simulation.send_command(Command(0.5), 15)
    assert 0.05 < simulation.min_gap < 0.4
    stop_x = simulation.position.real
    simulation.send_command(Command(-0.2), 2)
    assert simulation.position.real < stop_x - 0.1


@pytest.mark.parametrize("name", ["lidar gives 0", "camera and wall"])
def test_robot_can_turn_away_from_obstacle_in_blind_zone(name):
    simulation = Simulation(*BLIND_ZONES[name]).send_command(Command(0.5), 8)
    simulation.send_command(Command(wz=math.pi / 2), 2).send_command(Command(0.5), 4)
    assert simulation.position.real < 0.8
    assert simulation.min_gap > 0.05


@pytest.mark.parametrize(
    "sensor",
    [Lidar(), DepthCamera(range_min=0.2), Lidar(height=0.8, pitch=TILT, span=math.pi, noise=0.01)],
    ids=["lidar", "camera", "tilted lidar"],
)
def test_person_who_leaves_is_cleared(sensor):
    simulation = Simulation([make_post(2, 0.15)], sensor).send_command(Command(0.5), 8)
    assert simulation.speed == 0
    simulation.boxes.clear()
    assert simulation.send_command(Command(0.5), 3).speed == pytest.approx(0.5)


def test_clear_event_discards_only_remembered_obstacles():
    robot, scan = ShieldHarness(), make_scan(-0.4 + 0j)
    scan.ranges[180] = np.nan
    robot.send_scan(0.4 + 0j)
    for _ in range(100):
        robot.send_reading(scan)
    assert robot.get_allowed_command() == STOP
    robot.send_event(ClearObstacleMemory())
    assert (robot.get_allowed_command(), robot.get_allowed_command(Command(-0.3))) == (
        FORWARD,
        STOP,
    )


def test_memory_is_bounded_and_evicts_far_obstacles_first():
    robot, rng = ShieldHarness(), np.random.default_rng(0)
    robot.send_scan(0.4 + 0j, at=make_placement())
    for step in range(200):
        scan = make_scan(rest=np.nan)
        scan.ranges[:150] = 9 - step * 0.04 + rng.normal(0, 0.01, 150)  # each hides the one before
        robot.send_reading(
            scan._replace(ranges=np.where(step % 2, scan.ranges, scan.ranges - 0.5)),
            make_placement(),
        )
    assert len(robot.shield.around.sensors["scan"].ranging.points) <= 2048 + 150
    assert robot.get_allowed_command() == STOP


def test_too_close_reading_blocks_when_range_min_exceeds_footprint():
    simulation = Simulation([make_wall(0.3)], Lidar(range_min=0.6, too_close=-math.inf))
    assert simulation.send_command(Command(0.5), 2).max_speed == 0


def test_cloud_heights_are_measured_from_base_footprint():
    simulation = Simulation([KERB], DepthCamera(range_min=0.2), base_height=0.13)
    assert 0.05 < simulation.send_command(Command(0.5), 8).min_gap < 0.25


@pytest.mark.parametrize("base_height", [0.0, 0.13])
def test_tilted_lidar_ignores_floor(base_height):
    lidar = Lidar(height=0.6, pitch=TILT, span=math.pi, noise=0.01)
    simulation = Simulation([], lidar, base_height=base_height).send_command(Command(0.5), 4)
    assert (simulation.speed, simulation.reason.cause) == (pytest.approx(0.5), "")


def test_missing_floor_frame_stops_robot():
    robot = ShieldHarness(floor_frame="ground")
    robot.send_scan()
    assert robot.get_cause() == "no_transform"


def test_odometry_reset_keeps_obstacle_in_blind_zone():
    simulation = Simulation([make_post(2)], Lidar(range_min=0.6)).send_command(Command(0.5), 6)
    simulation.odometry_origin = simulation.position
    assert simulation.send_command(Command(0.5), 4).min_gap > 0.05


def test_frozen_odometry_keeps_obstacle_in_blind_zone():
    simulation = Simulation([KERB], DepthCamera(height=0.6))
    for _ in range(200):
        simulation.odometry_origin = simulation.position
        simulation.send_command(Command(0.5), 0.05)
    assert 0.05 < simulation.min_gap < 0.5


def test_late_reading_is_registered_at_pose_of_its_stamp():
    robot = ShieldHarness()
    for step in range(3):
        robot.send_event(
            Odometry("odom", robot.time + step * 10**8, make_placement(yaw=step * 0.15))
        )
    robot.time += 2 * 10**8
    robot.send_event(make_scan(1 + 0j, stamp=robot.time - 15 * 10**7))
    robot.send_scan(first=2.0, span=2.0, at=make_placement(yaw=0.075))
    assert robot.shield.around.sensors["scan"].ranging.points == pytest.approx([1.0])


def test_stop_for_remembered_obstacle_warns_until_it_is_cleared():
    simulation = Simulation([make_post(1)], Lidar(range_min=0.6)).send_command(Command(0.5), 7)
    assert "clear_obstacle_memory" in simulation.shield.warnings["remembered obstacle"]
    simulation.boxes.clear()
    simulation.robot.send_event(ClearObstacleMemory())
    assert simulation.send_command(Command(0.5), 1).speed > 0
    assert not simulation.shield.warnings
