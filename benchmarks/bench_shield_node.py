"""The velocity shield: time per scan, latency against bare rclpy relays, start-up time and memory.

The input is a drive of ``shield_sim`` with a 1,080-beam lidar, and there are 100 rules.
"""

import argparse
import time
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.recorded_drive import DriveStep, record_drive
from benchmarks.result import BenchmarkResult, check_maximum
from ruleshield.robot.events import Scan
from ruleshield.robot.rules import SHIPPED_RULES_PATH, shipped_rules
from ruleshield.robot.settings import Topics, VelocitySettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.sim.scenario import RADIUS
from ruleshield.rules.rule_file import read_rules

GENERATED_RULE_COUNT = 97  # in addition to the 3 shipped rules
#: Pairs of a distance in centimetres and the lowest speed bin that is forbidden within it.
SPEED_LIMITS = (
    (5, "creep"),
    (15, "slow"),
    (15, "brisk"),
    (30, "brisk"),
    (30, "fast"),
    (45, "fast"),
    (5, "fast"),
)


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    from benchmarks.shield_probe import measure_node

    with TemporaryDirectory() as directory:
        rules_path = Path(directory, "rules.pl")
        rules_path.write_text(generate_rule_file())
        drive = record_drive(rules_path)
        return [measure_scan_time(drive, rules_path), *measure_node(drive, rules_path)]


def generate_rule_file() -> str:
    """Return the shipped rule file plus rules that limit the speed near obstacles."""
    cones = shipped_rules().language.vocabulary.cone_names
    rules = (
        f"unsafe(A) :- action(A), object(O, obstacle), direction(O, {cone}), "
        f"within(O, cm{distance}), motion(O, approaching), at_least(speed, {speed_bin}).\n"
        for (distance, speed_bin), cone in product(SPEED_LIMITS, cones)
    )
    return SHIPPED_RULES_PATH.read_text() + "".join(islice(rules, GENERATED_RULE_COUNT))


def measure_scan_time(drive: list[DriveStep], rules_path: Path) -> BenchmarkResult:
    """Time each scan that arrives while the robot moves: the update and the command's recheck."""
    settings = VelocitySettings(Topics(tf_static="tf_static"), radius=RADIUS)
    shield, durations = VelocityShield(settings, read_rules(rules_path)), []
    for observations, command, timestamp in drive:
        for event in observations:
            is_timed = isinstance(event, Scan) and any(shield.driven)
            start_time = time.perf_counter()
            shield.step(event, timestamp)
            if is_timed:
                durations.append(time.perf_counter() - start_time)
        shield.step(command, timestamp)
    median_ms, p99_ms = np.percentile(durations, (50, 99)) * 1e3
    print(f"{len(durations)} scans judged: median {median_ms:.3f} ms, p99 {p99_ms:.3f} ms")
    return check_maximum("shield: 1,080 beams and 100 rules, p99 ms", float(p99_ms), 0.2)
