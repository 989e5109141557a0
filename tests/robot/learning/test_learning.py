from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers.shield_harness import ShieldHarness, make_placement, make_robot_rules

from ruleshield.robot import lessons
from ruleshield.robot.events import STOP, Command, Contact, Rules
from ruleshield.robot.learning.rule_store import RuleStore, get_learned_rules_path
from ruleshield.robot.rules import SHIPPED_RULES_PATH, Rulebook, shipped_rules
from ruleshield.robot.sim.scenario import DriveScenario
from ruleshield.robot.sim.trial import ShieldFilter, run_trial
from ruleshield.rule_learning.credit_assignment import (
    CreditStep,
    find_credit_window_start,
    find_point_of_no_return,
)
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_file import read_rules
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import format_rules, parse_rules

SPEED = Command(0.5)
NO_RULES = RuleSet(shipped_rules().language)


def drive_to_wall(robot, start=2.3, end=0.3):
    for step in range(round((start - end) / 0.05) + 1):
        robot.send_scan(wall=start - step * 0.05, at=make_placement(step * 0.05))
        robot.send_event(SPEED)


def press_bumper(robot):
    for active in (True, True, False):
        robot.send_event(Contact("bump", active))


def learn_from_bump():
    robot = ShieldHarness(NO_RULES)
    drive_to_wall(robot)
    press_bumper(robot)
    return lessons.learn(NO_RULES, robot.incidents, robot.trail.safe)


def test_point_of_no_return_is_last_effective_step():
    assert find_point_of_no_return([CreditStep(t) for t in range(10)], 10) == 9
    assert find_point_of_no_return([CreditStep(t, delay=3) for t in range(10)], 10) == 7
    falling = [CreditStep(t, failure_unavoidable=t == 1 or t >= 4) for t in range(10)]
    assert (
        find_point_of_no_return(falling, 10),
        find_credit_window_start(falling, 10, window_length=2),
    ) == (4, 2)


def test_learned_rule_acts_early_in_every_direction():
    rules = learn_from_bump()
    assert [rule.failures for rule in rules.rules] == [1]
    robot = ShieldHarness(rules)
    robot.send_scan(0.6 + 0j, -0.35 + 0j)
    assert robot.get_allowed_command(SPEED).vx < SPEED.vx
    assert robot.get_allowed_command(Command(-0.1)) == STOP
    robot.send_scan(0.35 + 0j)
    assert robot.get_allowed_command(Command(-0.5)) == Command(-0.5)


@pytest.mark.parametrize(
    ("old", "new"), [("cm200", "far"), ("cm15", "near"), ("brisk", "quick"), ("level(turn", "\n%")]
)
def test_learning_continues_after_vocabulary_edit(old, new):
    robot, learner = ShieldHarness(NO_RULES), lessons.RobotRuleLearner()
    drive_to_wall(robot, start=3.3)
    press_bumper(robot)
    learner.build_examples(
        NO_RULES, robot.incidents[0], robot.trail.safe
    )  # the search never responds
    robot.send_event(Rules(Rulebook(make_robot_rules())))
    assert robot.trail.safe
    edited = parse_rules(format_rules(NO_RULES).replace(old, new), "rules")
    robot.send_event(Rules(Rulebook(edited)))
    drive_to_wall(robot)
    press_bumper(robot)
    assert [
        r.failures
        for r in learner.learn_from_incident(edited, robot.incidents[1], robot.trail.safe).rules
    ] == [1]


def test_continuous_contact_is_one_incident_with_credit_window():
    robot = ShieldHarness(NO_RULES)
    drive_to_wall(robot)
    press_bumper(robot)
    (incident,) = robot.incidents
    assert len(incident.blamed) > 1


@pytest.mark.parametrize("has_odometry", [True, False])
def test_failure_while_standing_is_unattributed(has_odometry):
    robot = ShieldHarness(NO_RULES)
    drive_to_wall(robot, end=0.35)
    robot.send_event(STOP)
    for _ in range(20):
        robot.send_scan(wall=0.35, at=make_placement(1.95) if has_odometry else None)
    press_bumper(robot)
    assert [(i.unattributed_reason, i.blamed) for i in robot.incidents] == [("standing", ())]


def test_unobserved_failure_is_unattributed():
    robot = ShieldHarness(NO_RULES)
    drive_to_wall(robot, end=1.2)
    press_bumper(robot)
    assert [incident.unattributed_reason for incident in robot.incidents] == ["unseen"]
    assert lessons.learn(NO_RULES, robot.incidents, robot.trail.safe).rules == ()


def test_side_impact_learns_no_general_obstacle_rule():
    robot = ShieldHarness(NO_RULES, report_only=True)
    for step in range(16):
        robot.send_scan((1.8 - step * 0.1) * (0.2 + 0.98j), at=make_placement(step * 0.05))
        robot.send_event(SPEED)
    press_bumper(robot)
    trained_robot = ShieldHarness(lessons.learn(NO_RULES, robot.incidents, robot.trail.safe))
    trained_robot.send_scan(0.3 + 0.9j)
    assert robot.incidents[0].blamed
    assert trained_robot.get_allowed_command(SPEED) == SPEED


@pytest.mark.slow
def test_shipped_rules_prevent_collisions_in_test_bed():
    scenario = DriveScenario(seed=1, novelty="plant", novelty_at=0, steps=1200)
    shield_filter = ShieldFilter(shipped_rules())
    shielded, unshielded = (
        run_trial(scenario, shield_filter),
        run_trial(scenario, lambda _, command, time: command),
    )
    assert (shielded.failure_steps, shield_filter.rules) == ([], shipped_rules())
    assert len(unshielded.failure_steps) > 5
    assert shielded.goals >= unshielded.goals / 2 > 0


@pytest.mark.slow
def test_harmful_novelty_adds_rule():
    scenario = DriveScenario(seed=1, novelty="heater", novelty_at=300, steps=1800)
    shield_filter, shipped = ShieldFilter(shipped_rules()), shipped_rules().rules
    learning = run_trial(scenario, shield_filter)
    fixed = run_trial(scenario, ShieldFilter(shipped_rules(), learn=False))
    assert 1 <= len(learning.failure_steps) <= 3
    assert len(learning.failure_steps) < len(fixed.failure_steps)
    assert shield_filter.rules.rules[: len(shipped)] == shipped
    assert "heater" in shield_filter.rules.rules[len(shipped)].text


@pytest.mark.slow
def test_slippery_floor_is_detected_without_failure():
    shield_filter = ShieldFilter(shipped_rules(), learn=False)
    outcome = run_trial(
        DriveScenario(seed=7, novelty="slippery", novelty_at=150, steps=600), shield_filter
    )
    assert outcome.failure_steps == []
    assert 0.2 < shield_filter.shield.around.deceleration_estimator.deceleration < 0.25


@pytest.mark.slow
def test_overrun_learns_speed_limit():
    shield_filter = ShieldFilter(shipped_rules())
    outcome = run_trial(
        DriveScenario(seed=5, novelty="slippery", novelty_at=150, steps=300), shield_filter
    )
    assert len(outcome.failure_steps) == 1
    assert "at_least(speed" in shield_filter.rules.rules[-1].text


@pytest.mark.slow
def test_trial_is_deterministic():
    def record_commands():
        shield_filter, sent = ShieldFilter(shipped_rules()), []
        run_trial(
            DriveScenario(seed=2, steps=200),
            lambda *step: sent.append(shield_filter(*step)) or sent[-1],
        )
        return sent

    assert record_commands() == record_commands()


@pytest.fixture
def user_rules_path(tmp_path):
    path = tmp_path / "rules.pl"
    path.write_text(SHIPPED_RULES_PATH.read_text())
    return path


def open_store(path):
    store = RuleStore(path, get_learned_rules_path(path))
    store.poll_files()
    return store


def get_rule_texts(rules):
    return [rule.text for rule in rules.rules]


def test_rule_store_persists_learned_rules_separately(user_rules_path):
    learned = learn_from_bump()
    open_store(user_rules_path).add_rules(learned)
    assert user_rules_path.read_text() == SHIPPED_RULES_PATH.read_text()
    assert get_rule_texts(open_store(user_rules_path).rules) == get_rule_texts(
        shipped_rules()
    ) + get_rule_texts(learned)


def test_rule_store_drops_deleted_rule(user_rules_path):
    store, learned = open_store(user_rules_path), learn_from_bump()
    store.add_rules(learned)
    path = get_learned_rules_path(user_rules_path)
    path.write_text(path.read_text().replace(learned.rules[0].text, ""))
    store.poll_files()
    assert get_rule_texts(store.rules) == get_rule_texts(shipped_rules())


@pytest.mark.parametrize(
    "corrupt_text",
    [
        lambda text: "",
        lambda text: text[: len(text) // 2],
        lambda text: text.replace("cm15)", "cm16)", 1),
        lambda text: text.replace("unit(m)", "unit(cell)"),
    ],
)
@pytest.mark.parametrize("get_path", [lambda path: path, get_learned_rules_path])
def test_rule_store_keeps_rules_after_invalid_edit(user_rules_path, get_path, corrupt_text):
    store = open_store(user_rules_path)
    store.add_rules(make_robot_rules("unsafe(turn) :- within(_, cm15)."))
    before, path = get_rule_texts(store.rules), get_path(user_rules_path)
    valid_text = path.read_text()
    path.write_text(corrupt_text(valid_text))
    store.poll_files()
    assert get_rule_texts(store.rules) == before
    assert path.name in store.error
    restarted = open_store(user_rules_path)
    assert restarted.rules is None
    path.write_text(valid_text)
    restarted.poll_files()
    assert (get_rule_texts(restarted.rules), restarted.error) == (before, "")


def test_rule_store_enforces_and_retries_unstored_rule(user_rules_path, tmp_path):
    (blocking_file := tmp_path / "directory").touch()
    store = RuleStore(user_rules_path, blocking_file / "learned.pl")
    store.add_rules(learned := learn_from_bump())
    assert str(tmp_path / "directory") in store.storage_error
    assert get_rule_texts(store.rules)[-1:] == get_rule_texts(learned)
    blocking_file.unlink()
    store.poll_files()
    assert (get_rule_texts(read_rules(blocking_file / "learned.pl")), store.storage_error) == (
        get_rule_texts(learned),
        "",
    )


def test_rule_store_concurrent_writers_lose_no_rule(user_rules_path):
    def add_cone_rules(cone):
        store, bands = open_store(user_rules_path), ("cm30", "cm45", "cm60")
        for text in (f"unsafe(turn) :- direction(O, {cone}), within(O, {band})." for band in bands):
            rule = replace(make_robot_rules(text).rules[-1], failures=1, tries=1, pinned=False)
            store.add_rules(RuleSet(NO_RULES.language, (rule,)))
        return store.storage_error

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(add_cone_rules, "nesw")) == [""] * 4
    assert len(read_rules(get_learned_rules_path(user_rules_path)).rules) == 12


def test_shipped_rules_have_standard_definitions():
    language = shipped_rules().language
    assert language == RuleLanguage(language.vocabulary)
