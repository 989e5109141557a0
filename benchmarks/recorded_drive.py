"""The shield's inputs during one simulated drive, for replay in benchmarks."""

from pathlib import Path
from typing import NamedTuple

from ruleshield.robot.events import Command, Observation
from ruleshield.robot.sim.scenario import DriveScenario
from ruleshield.rules.rule_file import read_rules

SCENARIO = DriveScenario(seed=1000, novelty="none", beams=1080, steps=3000)


class DriveStep(NamedTuple):
    """The inputs of one simulation step. ``time`` is in nanoseconds."""

    observations: list[Observation]
    command: Command
    time: int


def record_drive(rules_path: Path) -> list[DriveStep]:
    """Drive ``SCENARIO`` under the rules in ``rules_path``. Detections are not recorded."""
    from ruleshield.robot.sim.trial import ShieldFilter, run_trial

    steps = []
    shield_filter = ShieldFilter(read_rules(rules_path), learn=False)

    def record_step(observations: list[Observation], command: Command, time: int) -> Command:
        recorded = [event for event in observations if event.topic != "detections"]
        steps.append(DriveStep(recorded, command, time))
        return shield_filter(observations, command, time)

    run_trial(SCENARIO, record_step)
    return steps
