"""ILP tasks in Popper's format, labelled by planted rules of the form that RDQ learns.

A rule makes one action unsafe if one region holds an object, of any class or of one class. A pair
of an action and a region has the index ``action * REGION_COUNT + region``.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

ACTIONS = ("north", "south", "east", "west", "wait")
CLASSES = ("truck", "pit", "gem", "crab")
REGION_COUNT = 64
RULE_COUNT = 20
MAX_OBJECTS = 6  # in one scene
FORCED_POSITIVE_RATE = 0.25  # the fraction of scenes that are constructed to match a rule
TEST_EXAMPLE_COUNT = 5000


class PlantedRules(NamedTuple):
    """The ground truth of a task.

    Attributes:
        pair_indices: The action-region pair of each rule, shape (RULE_COUNT,).
        is_unsafe: Boolean, shape (number of pairs, number of classes).
    """

    pair_indices: np.ndarray
    is_unsafe: np.ndarray


def write_task(directory: Path, example_count: int, noise_rate: float, seed: int) -> None:
    """Write a task, and noise-free examples of the same rules in ``directory / "test"``.

    Args:
        noise_rate: The probability that a training label is flipped.
    """
    rng = np.random.default_rng(seed)
    rules = _sample_rules(rng)
    _write_examples(directory, rules, example_count, noise_rate, rng)
    _write_examples(directory / "test", rules, TEST_EXAMPLE_COUNT, 0.0, rng)
    region_predicates = (f"in_{region}" for region in range(REGION_COUNT))
    bias_lines = [
        "max_vars(4). max_body(3). head_pred(unsafe,2). type(unsafe,(scene,move)).",
        *_declare_predicates((f"is_{action}" for action in ACTIONS), ("move",)),
        *_declare_predicates(CLASSES, ("thing",)),
        *_declare_predicates(region_predicates, ("scene", "robot", "thing")),
        ":- clause(C), #count{V : var_type(C,V,scene)} != 1.",
    ]
    (directory / "bias.pl").write_text("\n".join(bias_lines) + "\n")


def _sample_rules(rng: np.random.Generator) -> PlantedRules:
    """Half of the rules apply to every class, and half to one class."""
    is_unsafe = np.zeros((len(ACTIONS) * REGION_COUNT, len(CLASSES)), bool)
    pair_indices = rng.choice(len(is_unsafe), RULE_COUNT, replace=False)
    is_unsafe[pair_indices[::2]] = True
    is_unsafe[pair_indices[1::2], rng.integers(len(CLASSES), size=RULE_COUNT // 2)] = True
    return PlantedRules(pair_indices, is_unsafe)


def _declare_predicates(names: Iterable[str], types: tuple[str, ...]) -> list[str]:
    type_tuple = f"({','.join(types)},)"
    return [f"body_pred({name},{len(types)}). type({name},{type_tuple})." for name in names]


def _write_examples(
    directory: Path, rules: PlantedRules, count: int, noise_rate: float, rng: np.random.Generator
) -> None:
    actions = rng.integers(len(ACTIONS), size=count)
    regions = rng.integers(REGION_COUNT, size=(count, MAX_OBJECTS))
    classes = rng.integers(len(CLASSES), size=regions.shape)
    is_present = np.arange(MAX_OBJECTS) <= rng.integers(MAX_OBJECTS, size=(count, 1))

    # Random scenes seldom match a rule, so make the first object of some scenes match one.
    forced_scenes = np.flatnonzero(rng.random(count) < FORCED_POSITIVE_RATE)
    forced_pairs = rng.choice(rules.pair_indices, len(forced_scenes))
    actions[forced_scenes], regions[forced_scenes, 0] = np.divmod(forced_pairs, REGION_COUNT)
    class_scores = rules.is_unsafe[forced_pairs] * rng.random((len(forced_pairs), len(CLASSES)))
    classes[forced_scenes, 0] = class_scores.argmax(axis=1)

    pair_indices = actions[:, None] * REGION_COUNT + regions
    labels = (rules.is_unsafe[pair_indices, classes] & is_present).any(axis=1)
    labels ^= rng.random(count) < noise_rate

    facts = [f"is_{action}({action}).\n" for action in ACTIONS]
    for scene, slot in np.argwhere(is_present).tolist():
        facts.append(f"in_{regions[scene, slot]}(s{scene},me,t{scene}_{slot}).\n")
        facts.append(f"{CLASSES[classes[scene, slot]]}(t{scene}_{slot}).\n")
    examples = [
        f"{'pos' if label else 'neg'}(unsafe(s{scene},{ACTIONS[action]})).\n"
        for scene, (label, action) in enumerate(zip(labels, actions, strict=True))
    ]
    directory.mkdir(parents=True)
    (directory / "bk.pl").write_text("".join(sorted(facts)))
    (directory / "exs.pl").write_text("".join(sorted(examples)))
