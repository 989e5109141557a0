"""Convert observations, scenes, examples and rules to and from ROS messages.

Every number is cast explicitly, because rclpy corrupts an int or a numpy float in a float field.
"""

from array import array
from operator import attrgetter

import numpy as np

from ruleshield.rule_learning.online_learner import Example
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import pack_rules, unpack_rules
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import RELATIONS
from ruleshield_interfaces import msg

_NUMERIC_OBJECT_FIELDS = Object._fields[1:]
_get_object_columns = attrgetter(*Object._fields)


def to_typed_array(values: np.ndarray, type_code: str) -> array:
    """Flatten ``values`` for an array field of a message.

    Args:
        type_code: "f" for ``float32[]``, "d" for ``float64[]`` or "B" for ``uint8[]``.
    """
    return array(type_code, values.astype(type_code, copy=False).tobytes())


def build_array_field(values: np.ndarray, field_name: str, type_code: str) -> dict[str, array]:
    """Return the keyword argument that stores ``values`` in a message.

    A uint8 array goes into the field ``octets``, and any other into ``field_name``.
    """
    if values.dtype == np.uint8:
        return {"octets": to_typed_array(values, "B")}
    return {field_name: to_typed_array(values, type_code)}


def message_to_flat_observation(message: msg.Observation) -> np.ndarray:
    return np.array(message.octets or message.data)


def outcome_to_message(outcome: Outcome) -> msg.Outcome:
    return msg.Outcome(
        reward=float(outcome.reward),
        terminated=bool(outcome.terminated),
        truncated=bool(outcome.truncated),
        failed=bool(outcome.failed),
        succeeded=bool(outcome.succeeded),
        illegal_actions=int(outcome.illegal_actions),
    )


def scene_to_message(scene: Scene) -> msg.Scene:
    """Return ``scene`` as a message, with one array for each field of its objects."""
    kinds, *columns = zip(*scene.objects, strict=True) if scene.objects else [()]
    numeric_fields = {
        name: array("d", column)
        for name, column in zip(_NUMERIC_OBJECT_FIELDS, columns, strict=False)
    }
    return msg.Scene(
        objects=msg.Objects(kind=list(kinds), **numeric_fields),
        x=float(scene.x),
        y=float(scene.y),
        half_width=float(scene.half_width),
        half_height=float(scene.half_height),
        own=array("d", scene.own),
        helpless=bool(scene.helpless),
    )


def message_to_percept(message: msg.Percept) -> Percept:
    scene, outcome = message.scene, message.outcome
    object_rows = zip(*_get_object_columns(scene.objects), strict=True)
    objects = tuple(map(Object._make, object_rows))
    features = np.array(message.octets or message.features).reshape(message.shape)
    return Percept(
        Scene(
            objects,
            scene.x,
            scene.y,
            scene.half_width,
            scene.half_height,
            tuple(scene.own),
            scene.helpless,
        ),
        features,
        Outcome(
            outcome.reward,
            outcome.terminated,
            outcome.truncated,
            outcome.failed,
            outcome.succeeded,
            outcome.illegal_actions,
        ),
    )


def example_to_message(example: Example) -> msg.Example:
    (ego_state, objects), action, failed = example
    flat_attributes = [value for attributes in objects for value in attributes]
    return msg.Example(
        own=list(ego_state), objects=flat_attributes, action=int(action), failed=bool(failed)
    )


def message_to_example(message: msg.Example) -> Example:
    flat_attributes = message.objects
    relation_count = len(RELATIONS)
    objects = [
        tuple(flat_attributes[start : start + relation_count])
        for start in range(0, len(flat_attributes), relation_count)
    ]
    relations = Relations(tuple(message.own), tuple(objects))
    return Example(relations, message.action, message.failed)


def rules_to_message(rules: RuleSet, episode: int, step: int) -> msg.RuleSet:
    """Return a message with ``rules``, which take effect after ``step`` of ``episode``."""
    text, frozen_flags, version = pack_rules(rules)
    return msg.RuleSet(episode=episode, step=step, version=version, text=text, settled=frozen_flags)


def message_to_rules(message: msg.RuleSet) -> RuleSet:
    return unpack_rules(message.text, message.settled, message.version)
