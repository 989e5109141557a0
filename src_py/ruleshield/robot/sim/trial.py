"""Run one trial in the test bed."""

from collections.abc import Callable
from typing import NamedTuple

from ruleshield.robot.events import Command, Observation, Rules
from ruleshield.robot.lessons import RobotRuleLearner
from ruleshield.robot.rules import Rulebook
from ruleshield.robot.settings import VelocitySettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.sim.driver import WaypointDriver
from ruleshield.robot.sim.room import RoomLayout
from ruleshield.robot.sim.scenario import SHIELD_SETTINGS, DriveScenario
from ruleshield.robot.sim.simulator import FailureKind, RobotSimulator
from ruleshield.robot.trail import IncidentQueue, Trail
from ruleshield.rules.rule_set import RuleSet

#: Maps the observations, the driver's command and the time in nanoseconds to the base's command.
CommandFilter = Callable[[list[Observation], Command, int], Command]


class TrialResult(NamedTuple):
    """The count of ``goals`` reached, and the step and kind of each of the ``failure_events``."""

    goals: int
    failure_events: list[tuple[int, FailureKind]]

    @property
    def failure_steps(self) -> list[int]:
        """The step of each failure, excluding contacts with a standing robot."""
        return [step for step, kind in self.failure_events if kind != "standing"]


def run_trial(
    scenario: DriveScenario,
    command_filter: CommandFilter,
    should_stop: Callable[[], bool] = lambda: False,
) -> TrialResult:
    """Drive ``scenario`` through ``command_filter``, until its end or until ``should_stop()``."""
    room = RoomLayout(scenario.seed)
    simulator = RobotSimulator(room, scenario.seed, scenario.beams)
    driver = WaypointDriver(room, scenario.seed)
    while simulator.step_count < scenario.steps and not should_stop():
        if simulator.step_count == scenario.novelty_at:
            simulator.apply_novelty(scenario.novelty)
        observations = simulator.read_sensors()
        if simulator.step_count == 0:
            observations.insert(0, simulator.get_sensor_transforms())
        command = driver.compute_command(simulator.pose)
        simulator.step(command_filter(observations, command, simulator.time))
    return TrialResult(driver.goal_count, simulator.failure_events)


class ShieldFilter:
    """The velocity shield as a ``CommandFilter``. If ``learn`` is set, it learns as the node does.

    Attributes:
        rules: The enforced rules, including the learned ones.
    """

    def __init__(
        self, rules: RuleSet, learn: bool = True, settings: VelocitySettings = SHIELD_SETTINGS
    ) -> None:
        self.rules = rules
        self.shield = VelocityShield(settings, rules)
        self._trail = Trail(self.shield) if learn else None
        self._pending_incidents = IncidentQueue()
        self._learner = RobotRuleLearner()

    def __call__(self, observations: list[Observation], command: Command, time: int) -> Command:
        for confirmed_incident, safe in self._pending_incidents.pop_confirmed(time):
            self.rules = self._learner.learn_from_incident(self.rules, confirmed_incident, safe)
            self.shield.step(Rules(Rulebook(self.rules)), time)
        for event in (*observations, command):
            self.shield.step(event, time)
            if self._trail and (incident := self._trail.follow(event, time)) and incident.blamed:
                self._pending_incidents.append(incident, self._trail.safe)
        return self.shield.driven
