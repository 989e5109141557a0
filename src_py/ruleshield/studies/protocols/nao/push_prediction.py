"""Test whether an ADC agent's concepts predict the outcome of pushes in rooms it has not seen.

After a push, an object's attribute is ``different`` if it moved, and ``equal`` if it did not.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ruleshield.agents.adc.agent import AdcAgent
from ruleshield.agents.adc.concept import Concept
from ruleshield.agents.adc.export import iter_resulting_attributes
from ruleshield.envs.nao.env import NaoEnv
from ruleshield.envs.nao.room import ACTIONS, PUSH, Room, generate_room
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.scene.percept import Percept

TEST_ROOM_COUNT = 5

_COLOUR_SYMBOLS = "BYR"  # blue, yellow and red in a room's map


class _PushEpisode(NamedTuple):
    """A walk that ends with a push. ``percepts`` starts with that of the reset."""

    actions: list[int]
    percepts: list[Percept]


def evaluate_push_predictions(agent: AdcAgent, seed: int) -> dict[str, Any]:
    """Score the predictions of ``agent``, before and after the colours swap roles.

    Between the two tests, ``agent`` learns from one push of each swapped colour.

    Args:
        seed: Selects the rooms and the routes.
    """
    rng = random.Random(seed)
    room_numbers = range(seed * TEST_ROOM_COUNT, (seed + 1) * TEST_ROOM_COUNT)
    rooms = [generate_room("unmarked-layout", number) for number in room_numbers]
    scores = _score_predictions(agent, rooms, rng)
    learned_effects = _get_push_effects(agent, agent.concept_library.kept)

    swapped_room = generate_room("swapped-colours", seed)
    for actions, percepts in _iter_push_episodes(swapped_room, rng):
        agent.start_episode(percepts[0])
        for action, percept in zip(actions, percepts[1:], strict=True):
            agent.learn(action, percept)
    swapped_rooms = [replace(room, colours=swapped_room.colours) for room in rooms]
    swapped_scores = _score_predictions(agent, swapped_rooms, rng)
    return {
        "finds_movable": ("red", "different") in learned_effects,
        "finds_fixed": {("blue", "equal"), ("yellow", "equal")} <= learned_effects,
        "pushes": len(scores),
        "predicted": sum(scores),
        "swapped_pushes": len(swapped_scores),
        "swapped_predicted": sum(swapped_scores),
    }


def _score_predictions(agent: AdcAgent, rooms: list[Room], rng: random.Random) -> list[bool]:
    """Return whether each push is predicted. Predicting neither outcome or both is incorrect."""
    scores = []
    for room in rooms:
        for episode in _iter_push_episodes(room, rng):
            *earlier, before_push, after_push = episode.percepts
            previous_scene = earlier[-1].scene if earlier else None
            situation = agent.knowledge.describe_scene(before_push.scene, previous_scene)
            concepts = agent.concept_library.get_predictions(situation, ACTIONS[PUSH])
            predicted = {attribute for _, attribute in _get_push_effects(agent, concepts)}
            actual = "equal" if after_push.outcome.failed else "different"
            scores.append(predicted == {actual})
    return scores


def _get_push_effects(agent: AdcAgent, concepts: list[Concept]) -> set[tuple[str, str]]:
    """Return the pairs of an object class and its attribute after a push, in ``concepts``."""
    effects: set[tuple[str, str]] = set()
    for concept in concepts:
        if concept.transition and concept.transition[1] == ACTIONS[PUSH]:
            effects.update(iter_resulting_attributes(concept, agent.concept_library))
    return effects


def _iter_push_episodes(room: Room, rng: random.Random) -> Iterator[_PushEpisode]:
    """For each colour in random order, walk to a reachable object of that colour and push it."""
    env = LocalPerceptionEnv(replace(find_domain("nao"), make=lambda *_: NaoEnv(room)))
    for symbol in rng.sample(_COLOUR_SYMBOLS, len(_COLOUR_SYMBOLS)):
        routes = [
            route
            for pose, route in room.routes.items()
            if pose and room.get_cell_ahead(pose) == symbol
        ]
        if routes:
            actions = [*rng.choice(routes), PUSH]
            first_percept = env.reset(Level(), rng.getrandbits(32))
            yield _PushEpisode(actions, [first_percept, *map(env.step, actions)])
