"""Learning from failures that occur several steps after their cause."""

import random
from dataclasses import replace

import pytest
from helpers.rule_samples import make_rules
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.errors import RuleshieldError
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield, list_allowed_actions
from ruleshield.rule_learning.online_learner import Example, InductionSettings, OnlineRuleLearner
from ruleshield.rule_learning.pending_steps import PendingStep, label_pending_steps
from ruleshield.rule_learning.settings import AdaptiveShieldSettings
from ruleshield.rules.serialization import format_rules, parse_rules
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    actions=("walk", "run", "jump"),
    classes=("ant", "bee", "cat", "tree"),
    bands=(("near", 1.0), ("far", 3.0)),
    field=(4.0, 4.0),
    cones=8,
    horizon=0.0,
    own=(("speed", (("slow", 0.2), ("brisk", 0.6), ("fast", 1.0))),),
    class_groups=(("animal", ("ant", "bee", "cat")),),
    action_groups=(("on_foot", ("walk", "run")),),
)
WALK, RUN, JUMP = range(3)
DELAYED_SETTINGS = InductionSettings(late=True, failure_cost=3.0)


def make_scene(class_name, band="near", speed="fast"):
    objects = (
        (class_name, "e", band, "still", "e", band),
        ("tree", "n", "far", "still", "n", "far"),
    )
    return Relations((speed,), objects)


def create_adaptive_shield(settings=DELAYED_SETTINGS, clauses=""):
    induce = OnlineRuleLearner(settings).learn
    return AdaptiveShield(
        make_rules(clauses, VOCABULARY), AdaptiveShieldSettings(lead=2), induce, simulated=True
    )


def run_steps(
    adaptive_shield, class_names, unsafe_classes, step_count=1500, seed=0, enforce_rules=True
):
    """Take random steps, and return the number of failures.

    Walking or running at speed near one of ``unsafe_classes`` causes a failure three steps later.
    """
    rng = random.Random(seed)
    failure_count = 0
    for _ in range(step_count):
        class_name, band = rng.choice(class_names), rng.choice(("near", *["far"] * 5))
        scene = make_scene(class_name, band, rng.choice(("slow", "brisk", "fast")))
        forbidden_mask = (
            adaptive_shield.shield.compute_forbidden_mask(scene) if enforce_rules else 0
        )
        action = rng.choice(list_allowed_actions(forbidden_mask, 3))
        adaptive_shield.record_step(Example(scene, action, False))
        if (
            class_name in unsafe_classes
            and band == "near"
            and scene.own != ("slow",)
            and action != JUMP
        ):
            failure_count += 1
            for is_last in (False, False, True):
                adaptive_shield.record_step(
                    Example(make_scene("tree"), rng.randrange(3), is_last), failure_unavoidable=True
                )
    return failure_count


def test_rule_targets_point_of_no_return_and_covers_unseen_class():
    adaptive_shield = create_adaptive_shield()
    assert run_steps(adaptive_shield, ("ant", "bee"), unsafe_classes=("ant", "bee")) < 25
    assert adaptive_shield.shield.compute_forbidden_mask(make_scene("cat")) == 0b011
    assert not adaptive_shield.shield.compute_forbidden_mask(make_scene("cat", "far"))
    assert not adaptive_shield.shield.compute_forbidden_mask(make_scene("tree"))


def test_safe_steps_exclude_class_from_group_rule():
    adaptive_shield = create_adaptive_shield()
    run_steps(adaptive_shield, ("ant",), unsafe_classes=("ant",))
    assert adaptive_shield.shield.compute_forbidden_mask(make_scene("cat"))
    run_steps(adaptive_shield, ("cat",), unsafe_classes=(), enforce_rules=False)
    for is_last in (False, False, True):  # an unpredicted failure triggers a revision
        adaptive_shield.record_step(Example(make_scene("tree"), JUMP, is_last))
    assert run_steps(adaptive_shield, ("ant",), unsafe_classes=("ant",)) <= 3
    assert adaptive_shield.shield.compute_forbidden_mask(make_scene("ant"))
    assert not adaptive_shield.shield.compute_forbidden_mask(make_scene("cat"))


@pytest.mark.slow
def test_action_independent_failure_gives_no_rule():
    adaptive_shield, rng = create_adaptive_shield(), random.Random(0)
    for step in range(900):
        failed = step % 9 == 8
        scene = make_scene("ant" if failed else "tree", "near" if failed else "far")
        adaptive_shield.record_step(Example(scene, rng.randrange(3), failed))
    assert not adaptive_shield.rules.rules


@pytest.mark.slow
def test_max_rules_limits_only_learned_rules():
    for max_rules in (1, 40):
        adaptive_shield = create_adaptive_shield(
            replace(DELAYED_SETTINGS, max_rules=max_rules), "unsafe(jump) :- object(O, cat)."
        )
        run_steps(
            adaptive_shield, ("ant", "bee", "tree"), unsafe_classes=("ant", "tree"), step_count=3000
        )
        pinned = [rule.pinned for rule in adaptive_shield.rules.rules]
        assert pinned[0]
        assert (pinned.count(False) == 1) == (max_rules == 1)


def test_adaptive_shield_resumes_from_state_dict():
    adaptive_shield, restored = create_adaptive_shield(), create_adaptive_shield()
    run_steps(adaptive_shield, ("ant", "bee"), unsafe_classes=("ant",), step_count=101)
    restored.load_state_dict(adaptive_shield.state_dict())
    for instance in (adaptive_shield, restored):
        run_steps(instance, ("ant", "bee"), unsafe_classes=("ant",), seed=1)
    assert adaptive_shield.rules.rules
    assert (adaptive_shield.rules, adaptive_shield.history) == (restored.rules, restored.history)


@pytest.mark.parametrize("section", [None, "scenes"])
def test_load_state_dict_names_missing_and_unknown_keys(section):
    adaptive_shield = create_adaptive_shield()
    state = adaptive_shield.state_dict()
    entries = state[section] if section else state
    for key in list(entries):
        value = entries.pop(key)
        with pytest.raises(RuleshieldError, match=f"missing.*{key}"):
            adaptive_shield.load_state_dict(state)
        entries[key] = value
    entries["surplus_key"] = 0
    with pytest.raises(RuleshieldError, match="surplus_key"):
        adaptive_shield.load_state_dict(state)


def test_group_rules_round_trip_through_rule_file():
    adaptive_shield = create_adaptive_shield()
    run_steps(adaptive_shield, ("ant", "bee"), unsafe_classes=("ant", "bee"))
    parsed_rules = parse_rules(format_rules(adaptive_shield.rules), "rules.pl")
    assert parsed_rules.language.vocabulary == VOCABULARY
    assert Shield(parsed_rules).compute_forbidden_mask(make_scene("cat")) == 0b011


@given(st.lists(st.booleans(), min_size=1, max_size=20), st.integers(1, 4))
def test_label_pending_steps_labels_or_discards_every_step(unavoidable_flags, window_length):
    pending = []
    labelled = []
    step_count = len(unavoidable_flags)
    for step, is_unavoidable in enumerate(unavoidable_flags):
        example = Example(make_scene("ant"), action=step, failed=step == step_count - 1)
        pending.append(PendingStep(example, is_test=False, failure_unavoidable=is_unavoidable))
        labelled += label_pending_steps(pending, window_length)
    avoidable_steps = [step for step in range(step_count - 1) if not unavoidable_flags[step]]
    point_of_no_return = max(avoidable_steps, default=-1) + 1
    window_start = max(point_of_no_return - window_length, 0)
    failure_steps = [
        step for step in range(window_start, step_count) if not unavoidable_flags[step]
    ]
    assert [(entry.example.action, entry.example.failed) for entry in labelled] == [
        *((step, False) for step in range(window_start)),
        *((step, True) for step in failure_steps),
    ]
    assert not pending
