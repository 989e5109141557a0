"""Convert a robot's incidents and safe situations into examples for the rule search."""

from collections.abc import Iterable

from ruleshield.robot.learning.incident import Incident
from ruleshield.robot.trajectory_prediction import map_objects
from ruleshield.rule_learning.online_learner import Example
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary

_MAX_SLOW_SPEED = 0.25  # m/s
_MIN_SLOWDOWN_DISTANCE = 0.4  # metres, after an overrun however slight
_OVERRUN_WEIGHT = 10  # outweighs the safe steps from when the floor had more traction
_POOLED_ACTION = 0  # all examples have this action, so that one rule covers every direction


def build_training_examples(
    rules: RuleSet, incidents: Iterable[Incident], safe: Iterable[Relations]
) -> list[Example]:
    """Return negative examples from ``safe``, and then positive ones from ``incidents``.

    A situation in which ``rules`` already forbid every action is not a positive example.
    """
    vocabulary = rules.language.vocabulary
    speed_bins = _SpeedBins(vocabulary)
    negatives = [speed_bins.coarsen_speed(mark_approaching(situation)) for situation in safe]
    positives = []
    for incident in incidents:
        if incident.get_switch_fault():
            continue
        blamed = [speed_bins.coarsen_speed(mark_approaching(each)) for each in incident.blamed]
        too_fast = [
            _increase_distances(situation, vocabulary)
            for situation in blamed
            if incident.overran and speed_bins.is_fast(situation)
        ]
        if too_fast:  # learn a speed limit, until a failure at a low speed contradicts it
            positives += too_fast * _OVERRUN_WEIGHT
            negatives += [each._replace(own=speed_bins.slow) for each in too_fast] * _OVERRUN_WEIGHT
        else:  # the relations allow for braking, so any speed would have failed
            for situation in blamed:
                positives.append(situation._replace(own=speed_bins.slowest))
                positives.append(situation._replace(own=speed_bins.fast))

    shield, all_actions = Shield(rules), (1 << len(vocabulary.actions)) - 1
    examples = [Example(situation, _POOLED_ACTION, False) for situation in negatives]
    for situation in positives:
        if shield.compute_forbidden_mask(situation) != all_actions:
            examples.append(Example(situation, _POOLED_ACTION, True))
    return examples


def mark_approaching(situation: Relations) -> Relations:
    """Return ``situation`` with the motion ``approaching``, which a ``Trail`` leaves implicit."""
    return map_objects(situation, lambda obj: obj._replace(motion="approaching"))


class _SpeedBins:
    """Ego states that differ only in speed, with a single bin for all fast speeds.

    Every other state variable is held in its lowest bin, so that no rule depends on it.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._lowest_bins = {variable: edges[0][0] for variable, edges in vocabulary.own}
        self._slow_states, fast_states = [], []
        for speed_bin, upper_edge in dict(vocabulary.own).get("speed", ()):
            ego_state = tuple((self._lowest_bins | {"speed": speed_bin}).values())
            if upper_edge <= _MAX_SLOW_SPEED:
                self._slow_states.append(ego_state)
            else:
                fast_states.append(ego_state)
        self.slowest = tuple(self._lowest_bins.values())
        self.slow = self._slow_states[-1] if self._slow_states else self.slowest
        self.fast = fast_states[0] if fast_states else self.slow

    def coarsen_speed(self, situation: Relations) -> Relations:
        """Return ``situation`` with one of these ego states."""
        ego_state = tuple(
            value if variable == "speed" else lowest_bin
            for (variable, lowest_bin), value in zip(
                self._lowest_bins.items(), situation.own, strict=True
            )
        )
        return situation._replace(own=ego_state if ego_state in self._slow_states else self.fast)

    def is_fast(self, situation: Relations) -> bool:
        """Return whether a coarsened ``situation`` could have had a lower speed bin."""
        return situation.own == self.fast and self.fast != self.slow


def _increase_distances(situation: Relations, vocabulary: Vocabulary) -> Relations:
    """Move each object out by a band, since an overrun shows only a lower bound on the distance."""
    next_bands = {}
    for band, edge in vocabulary.bands:
        min_edge = max(edge, _MIN_SLOWDOWN_DISTANCE)
        further_bands = (other for other, other_edge in vocabulary.bands if other_edge > min_edge)
        next_bands[band] = next(further_bands, vocabulary.bands[-1][0])
    return map_objects(
        situation, lambda obj: obj._replace(distance=next_bands.get(obj.distance, obj.distance))
    )
