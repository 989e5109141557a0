"""CPU time and memory of ``bag audit``, against the floor of ``rosbags`` plus the shield."""

import argparse
import gc
import math
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.highlevel import AnyReader

from benchmarks import synthetic_bag
from benchmarks.commands import record_shield_sim
from benchmarks.result import BenchmarkResult, check_maximum
from benchmarks.timing import measure_cpu_time
from ruleshield.bags.audit import Audit
from ruleshield.bags.replay.bag_replay import BagReplay, ReplayOptions
from ruleshield.bags.storage.bag import open_bag
from ruleshield.robot.messages import Translator
from ruleshield.robot.rules import shipped_rules
from ruleshield.robot.shield import VelocityShield

ROUND_COUNT = 5
SHORT_DURATION = 360  # seconds
LONG_DURATION = 3600  # seconds
SIM_STEPS = 3600  # of 0.1 s, so SHORT_DURATION in total
MAX_TIME_RATIO = 1.25
MAX_MEMORY_RATIO = 1.1

_PEAK_MEMORY_SCRIPT = """import sys
from pathlib import Path
from ruleshield.cli.main import main
main(["bag", "audit", sys.argv[1]])
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])"""


def run_benchmark(arguments: argparse.Namespace) -> Iterator[BenchmarkResult]:
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        short_bag = synthetic_bag.write_with_bag_writer(directory / "short", SHORT_DURATION)
        yield from measure_audit_time("our MCAP", short_bag)
        for storage in ("mcap", "sqlite3"):
            bag = synthetic_bag.write_with_rosbags(directory / storage, SHORT_DURATION, storage)
            yield from measure_audit_time(f"plain {storage}", bag)
        sim_bag = record_shield_sim(directory / "sim", seed=100, steps=SIM_STEPS)
        yield from measure_audit_time("shield_sim", sim_bag)
        long_bag = synthetic_bag.write_with_bag_writer(directory / "hour", LONG_DURATION)
        yield check_maximum(
            "bags: memory, an hour against 6 minutes (MB)",
            measure_peak_memory(long_bag),
            MAX_MEMORY_RATIO,
            measure_peak_memory(short_bag),
        )


def measure_audit_time(label: str, bag_path: Path) -> Iterator[BenchmarkResult]:
    """Compare an audit of ``bag_path`` with two floors.

    The strict floor is deserialisation plus the shield's steps on precomputed events. The second
    floor adds the translation of messages to events. The shield has the audit's settings: those of
    the journal, or else ``report_only``, so that it follows the recorded motion.
    """
    with open_bag(bag_path) as bag:
        replay = BagReplay(bag, ReplayOptions())
        shield_inputs = [step[:3] for step in replay.iter_steps() if step]
    settings = replay.settings if replay.journal else replace(replay.settings, report_only=True)
    translator = Translator(settings)
    topics = replay.journal.list_topics() if replay.journal else translator.topics

    def run_audit() -> None:
        with open_bag(bag_path) as bag:
            Audit(BagReplay(bag, ReplayOptions())).run()

    def read_messages(translated_topics: Collection[str] = ()) -> None:
        with AnyReader([bag_path]) as reader:
            connections = [each for each in reader.connections if each.topic in topics]
            for connection, _, data in reader.messages(connections):
                message = reader.deserialize(data, connection.msgtype)
                if connection.topic in translated_topics:
                    translator(connection.topic, message)

    def run_shield() -> None:
        shield = VelocityShield(settings, shipped_rules())
        for shield_input in shield_inputs:
            shield.step(*shield_input)

    read_and_translate = partial(read_messages, set(translator.topics))
    gc.freeze()  # otherwise every collection scans shield_inputs
    audit_time, read_time, translate_time, shield_time = measure_minimum_times(
        run_audit, read_messages, read_and_translate, run_shield
    )
    gc.unfreeze()
    print(
        f"{label}: audit {audit_time:.2f} s, rosbags {read_time:.2f} s, shield {shield_time:.2f} s"
    )
    for floor_name, input_time in (
        ("strict floor", read_time),
        ("with translator", translate_time),
    ):
        name = f"bags: audit, {label}, {floor_name} (s)"
        yield check_maximum(name, audit_time, MAX_TIME_RATIO, input_time + shield_time)


def measure_minimum_times(*functions: Callable[[], object]) -> list[float]:
    """Return the minimum CPU seconds of each function over interleaved rounds."""
    minimum_times = [math.inf] * len(functions)
    for _ in range(ROUND_COUNT):
        for index, function in enumerate(functions):
            minimum_times[index] = min(minimum_times[index], measure_cpu_time(function))
    return minimum_times


def measure_peak_memory(bag_path: Path) -> float:
    """Return the peak resident memory of ``bag audit``, in MiB."""
    command = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, bag_path]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return int(output.split()[-1]) / 1024
