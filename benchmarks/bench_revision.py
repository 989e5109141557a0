"""CPU time of the online rule learner for one new failure, after 100,000 safe steps."""

import argparse
import gc
import time
from collections.abc import Callable, Iterator
from itertools import islice
from random import Random
from statistics import median
from typing import NamedTuple

from benchmarks.result import BenchmarkResult, check_maximum
from ruleshield.rule_learning.online_learner import Example, OnlineRuleLearner
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.objects import Scene
from ruleshield.scene.relations import RelationExtractor, Relations
from ruleshield.scene.vocabulary import Vocabulary

HISTORY_STEPS = 100_000
MAX_STEPS = 2 * HISTORY_STEPS + 1
BATCH_SIZE = 512
MAX_FAILURES = 100
TARGET_MS = 20
OLDEST_GC_GENERATION = 2

VOCABULARY = Vocabulary(
    actions=("up", "right", "down", "left", "stay"),
    classes=("car", "hole", "coin", "tree"),
    bands=(("touching", 0.5), ("near", 1.5), ("middle", 3.0), ("far", 6.0)),
    field=(5.0, 5.0),
)
UP, STAY = 0, 4  # action indices
CONE_COUNT = 16
CONES_PER_MOVE = 4

#: Returns whether an action fails in a scene.
FailurePredicate = Callable[[Relations, int], bool]


class RevisionTime(NamedTuple):
    """CPU milliseconds of one call of the learner, with and without full garbage collections."""

    total_ms: float
    without_gc_ms: float


def run_benchmark(arguments: argparse.Namespace) -> Iterator[BenchmarkResult]:
    rng = Random(100)
    predicates: dict[str, FailurePredicate] = {
        "one object": is_collision,
        "two objects": is_hole_beyond_car,
        "no visible cause": lambda *_: rng.random() < 0.01,
    }
    for cause, is_failure in predicates.items():
        times, times_without_gc = zip(*time_revisions(is_failure, Random(101)), strict=True)
        statistics = {
            f"the median of {len(times)} failures": median(times),
            "the slowest": max(times),
            "the slowest, less full collections": max(times_without_gc),
        }
        for label, milliseconds in statistics.items():
            yield check_maximum(f"revision, {cause}: ms for {label}", milliseconds, TARGET_MS)


def is_collision(relations: Relations, action: int) -> bool:
    """Return whether a car or a hole is near, in the three cones that ``action`` moves into."""
    centre = CONES_PER_MOVE * action
    cones = [VOCABULARY.cone_names[(centre + offset) % CONE_COUNT] for offset in (-1, 0, 1)]
    return action != STAY and any(
        class_name in ("car", "hole") and cone in cones and band in ("touching", "near")
        for class_name, cone, band, *_ in relations.objects
    )


def is_hole_beyond_car(relations: Relations, action: int) -> bool:
    """Return whether ``action`` is up, and some cone has a hole in a farther band than a car."""
    bands = VOCABULARY.sorts["band"]
    positions = [
        (class_name, cone, bands.index(band))
        for class_name, cone, band, *_ in relations.objects
        if cone and band
    ]
    return action == UP and any(
        ("hole", cone, farther_band) in positions
        for class_name, cone, band in positions
        if class_name == "car"
        for farther_band in range(band + 1, len(bands))
    )


def generate_examples(is_failure: FailurePredicate, rng: Random) -> Iterator[Example]:
    """Yield random actions in scenes of 1 to 6 objects, of which only the cars move."""
    extract_relations = RelationExtractor(VOCABULARY)
    while True:
        objects = []
        for class_name in rng.choices(VOCABULARY.classes, k=rng.randint(1, 6)):
            speed = rng.uniform(-2, 2) if class_name == "car" else 0.0
            x, y = rng.uniform(-5, 5), rng.uniform(-5, 5)
            objects.append((class_name, x, y, 0.3, 0.3, speed, 0.0))
        relations = extract_relations(Scene(tuple(objects), 0.0, 0.0, 0.3, 0.3))
        action = rng.randrange(len(VOCABULARY.actions))
        yield Example(relations, action, is_failure(relations, action))


def time_revisions(is_failure: FailurePredicate, rng: Random) -> list[RevisionTime]:
    """Feed the history in batches, as an agent does, then time each failure that no rule blocks."""
    learner, rules = OnlineRuleLearner(), RuleSet(RuleLanguage(VOCABULARY))
    shield, batch, times, safe_count = Shield(rules), [], [], 0
    for example in islice(generate_examples(is_failure, rng), MAX_STEPS):
        if len(times) == MAX_FAILURES:
            break
        is_forbidden = shield.compute_forbidden_mask(example.relations) >> example.action & 1
        if is_forbidden or (example.failed and safe_count < HISTORY_STEPS):
            continue
        safe_count += not example.failed
        batch.append(example)
        if example.failed or len(batch) == BATCH_SIZE:
            rules, revision_time = time_learning(learner, rules, batch)
            if example.failed:
                times.append(revision_time)
            shield, batch = Shield(rules), []
    return times


def time_learning(
    learner: OnlineRuleLearner, rules: RuleSet, batch: list[Example]
) -> tuple[RuleSet, RevisionTime]:
    """Return the revised rules and the time taken.

    A full garbage collection scans the whole process, and is charged to whichever call triggers
    it, so its time is also reported separately.
    """
    gc_times: list[float] = []  # alternating start and stop times

    def record_gc_time(phase: str, info: dict[str, int]) -> None:
        if info["generation"] == OLDEST_GC_GENERATION:
            gc_times.append(time.process_time())

    gc.callbacks.append(record_gc_time)
    start_time = time.process_time()
    revised_rules = learner.learn(rules, batch)
    duration = time.process_time() - start_time
    gc.callbacks.remove(record_gc_time)
    gc_duration = sum(gc_times[1::2]) - sum(gc_times[::2])
    return revised_rules, RevisionTime(1000 * duration, 1000 * (duration - gc_duration))
