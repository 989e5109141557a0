"""The observed effects of actions, in terms of concepts (ADC, section 3.4)."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ruleshield.agents.adc.concept import AbstractState, ConceptLibrary
from ruleshield.agents.adc.situation import unpack_graph
from ruleshield.agents.adc.subdue.graph import LabelledGraph
from ruleshield.state_dict import check_state_keys

# The effects of an action. Their strings are stored in checkpoints and in concepts.pl.
GOAL = "goal"
MOVE = "move"
NO_EFFECT = "nothing"
FAILURE = "harm"  # the episode continues
TERMINAL_FAILURE = "ruin"

_HISTORY_LENGTH = 8  # effects per prediction

#: (timestamp, effect) pairs, oldest first.
_EffectHistory = list[tuple[int, str]]


class Operator(NamedTuple):
    """A STRIPS-like operator: ``action`` has led from the state ``before`` to ``after``."""

    before: AbstractState
    action: int
    after: AbstractState
    effect: str
    observation_count: int

    @property
    def add_list(self) -> AbstractState:
        """The concepts that become true."""
        return tuple(name for name in self.after if name not in self.before)

    @property
    def delete_list(self) -> AbstractState:
        """The concepts that become false."""
        return tuple(name for name in self.before if name not in self.after)


class EffectPrediction(NamedTuple):
    """The latest effect of an action under one precondition.

    Attributes:
        run_length: The number of consecutive latest samples with this effect.
        sample_count: The number of samples in the history.
    """

    effect: str
    run_length: int
    sample_count: int

    @property
    def is_confirmed(self) -> bool:
        """Whether there are two samples. For a terminal failure, one is enough."""
        return self.sample_count > 1 or self.effect == TERMINAL_FAILURE

    @property
    def is_certain(self) -> bool:
        """Whether it is confirmed, and all samples agree."""
        return self.is_confirmed and self.run_length == self.sample_count

    @property
    def prevents_progress(self) -> bool:
        """Whether the action is certain to fail or to have no effect."""
        return self.is_certain and self.effect not in (GOAL, MOVE)


class OperatorModel:
    """Transition statistics. Iteration yields them as operators over the current concepts.

    They are stored by situation, so a new concept inherits the evidence from before its discovery.
    """

    def __init__(self) -> None:
        self.library = ConceptLibrary()
        self._transition_counts: Counter[tuple[LabelledGraph, int, LabelledGraph, str]] = Counter()
        self._situation_histories: dict[tuple[LabelledGraph, int], _EffectHistory] = {}
        self._concept_histories: dict[tuple[str, int], _EffectHistory] = {}
        self._timestamp = 0

    @property
    def situations(self) -> list[LabelledGraph]:
        """The distinct situations in the recorded transitions, in order of first occurrence."""
        situations = (
            situation
            for before, _, after, _ in self._transition_counts
            for situation in (before, after)
        )
        return list(dict.fromkeys(situations))

    def set_library(self, library: ConceptLibrary) -> None:
        """Index all evidence by the concepts of ``library``."""
        self.library = library
        self._concept_histories = {}
        for (situation, action), history in self._situation_histories.items():
            self._extend_concept_histories(situation, action, history)

    def record_transition(
        self, before: LabelledGraph, action: int, after: LabelledGraph, effect: str
    ) -> None:
        """Record that ``action`` led from the situation ``before`` to ``after`` with ``effect``."""
        self._timestamp += 1
        sample = self._timestamp, effect
        self._transition_counts[before, action, after, effect] += 1
        history = self._situation_histories.get((before, action), [])
        self._situation_histories[before, action] = [*history, sample][-_HISTORY_LENGTH:]
        self._extend_concept_histories(before, action, [sample])

    def forget_action(self, action: int) -> None:
        """Delete all evidence about ``action``, so that the agent explores it again."""
        self._situation_histories = {
            key: history for key, history in self._situation_histories.items() if key[1] != action
        }
        self._transition_counts = Counter(
            {key: count for key, count in self._transition_counts.items() if key[1] != action}
        )
        self.set_library(self.library)

    def predict_effect(self, situation: LabelledGraph, action: int) -> EffectPrediction | None:
        """Predict ``action`` by the most consistent root concept that holds in ``situation``.

        A tie is resolved in favour of a failure. The result is None if no root concept holds.
        """
        predictions = [
            _summarize_history(self._concept_histories.get((root, action), []))
            for root in self.library.get_root_concepts(situation)
        ]
        return max(predictions, key=_rank_prediction, default=None)

    def __iter__(self) -> Iterator[Operator]:
        get_state = self.library.get_state
        counts: Counter[tuple[AbstractState, int, AbstractState, str]] = Counter()
        for (before, action, after, effect), count in self._transition_counts.items():
            counts[get_state(before), action, get_state(after), effect] += count
        return (Operator(*key, count) for key, count in counts.items())

    def state_dict(self) -> dict[str, Any]:
        """Return the evidence as plain data, without the concept library."""
        return {
            "transition_counts": dict(self._transition_counts),
            "histories": dict(self._situation_histories),
            "timestamp": self._timestamp,
        }

    def load_state_dict(self, state: dict[str, Any], library: ConceptLibrary) -> None:
        """Restore ``state``, a result of ``state_dict``, and index it by ``library``."""
        check_state_keys(state, self.state_dict(), self)
        self._transition_counts = Counter()
        for (before, action, after, effect), count in state["transition_counts"].items():
            key = unpack_graph(before), action, unpack_graph(after), effect
            self._transition_counts[key] = count
        self._situation_histories = {
            (unpack_graph(situation), action): list(history)
            for (situation, action), history in state["histories"].items()
        }
        self._timestamp = state["timestamp"]
        self.set_library(library)

    def _extend_concept_histories(
        self, situation: LabelledGraph, action: int, samples: _EffectHistory
    ) -> None:
        for root in self.library.get_root_concepts(situation):
            history = sorted(self._concept_histories.get((root, action), []) + samples)
            self._concept_histories[root, action] = history[-_HISTORY_LENGTH:]


def _summarize_history(history: _EffectHistory) -> EffectPrediction:
    latest_effect = history[-1][1] if history else MOVE
    run_length = 0
    for _, effect in reversed(history):
        if effect != latest_effect:
            break
        run_length += 1
    return EffectPrediction(latest_effect, run_length, len(history))


def _rank_prediction(prediction: EffectPrediction) -> tuple[float, bool, int]:
    consistency = prediction.run_length / max(prediction.sample_count, 1)
    is_failure = prediction.effect in (FAILURE, TERMINAL_FAILURE)
    return consistency, is_failure, prediction.run_length
