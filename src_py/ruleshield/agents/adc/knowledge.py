"""Background knowledge: Horn clauses that convert a scene to a graph (ADC, section 3.1)."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ruleshield.agents.adc.knowledge_file import (
    SHIFT_PREDICATE,
    build_solver,
    find_name_conflict,
    read_knowledge,
)
from ruleshield.agents.adc.situation import HAS, ROBOT, SITUATION_CACHE_SIZE
from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph, canonicalize_graph
from ruleshield.errors import RuleshieldError
from ruleshield.logic.formatter import format_term
from ruleshield.logic.terms import Struct
from ruleshield.scene.facts import format_object_atom, iter_scene_facts
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.relations import RelationExtractor, Relations
from ruleshield.scene.vocabulary import Vocabulary

ROBOT_ATOM = "me"

_SHIFT_DECIMALS = 2


class BackgroundKnowledge:
    """Converts scenes to graphs with a file's ``entity/2``, ``relation/3`` and ``attribute/2``.

    Besides the scene's relations, the clauses can call ``shift(Entity, Distance)``: how far the
    last action moved the robot ``me`` or, if the robot's pose is unchanged, an object.

    Args:
        source: The name of a built-in knowledge file, or a path.
        vocabulary: The vocabulary of the scene's relations.
        tolerance: The distance, in the domain's unit, up to which two positions are equal.
    """

    def __init__(self, source: str, vocabulary: Vocabulary, tolerance: float) -> None:
        self.source = source
        self.text = read_knowledge(source)
        self._vocabulary = vocabulary
        self._tolerance = tolerance
        self._extract_relations = RelationExtractor(vocabulary)
        self._solver = build_solver(self.text, source, vocabulary)
        self._get_situation = lru_cache(maxsize=SITUATION_CACHE_SIZE)(self._build_situation)

    def describe_scene(self, scene: Scene, previous_scene: Scene | None = None) -> LabelledGraph:
        """Return the situation graph of ``scene``.

        ``previous_scene`` is the scene before the last action. Without it, no ``shift`` holds.
        """
        shifts = dict(self._iter_shifts(scene, previous_scene)) if previous_scene else {}
        shifted_objects = [obj for obj in shifts if obj is not None]
        ego_state = self._extract_relations(scene._replace(objects=())).own
        object_attributes, object_shifts = [], []
        for obj in dict.fromkeys([*scene.objects, *shifted_objects]):
            for attributes in self._extract_relations(scene._replace(objects=(obj,))).objects:
                object_attributes.append(attributes)
                object_shifts.append(shifts.get(obj))
        relations = Relations(ego_state, tuple(object_attributes))
        return self._get_situation(relations, (*object_shifts, shifts.get(None)))

    def _iter_shifts(self, scene: Scene, previous: Scene) -> Iterator[tuple[Object | None, float]]:
        """Yield (object, distance moved), with None for the robot.

        An object that moved further than the tolerance is yielded as it was in ``previous``.
        """
        robot_shift = math.dist((scene.x, scene.y), (previous.x, previous.y))
        yield None, round(robot_shift, _SHIFT_DECIMALS)
        discretize = self._extract_relations.discretize_state if self._vocabulary.own else tuple
        if robot_shift > self._tolerance or discretize(scene.own) != discretize(previous.own):
            return
        unmoved = set(previous.objects).intersection(scene.objects)
        for old in previous.objects:
            candidates = [old] if old in unmoved else scene.objects
            distances = [
                (_compute_box_distance(old, new), new) for new in candidates if new.kind == old.kind
            ]
            distance, nearest = min(distances, default=(math.inf, old))
            yield nearest if distance <= self._tolerance else old, round(distance, _SHIFT_DECIMALS)

    def _build_situation(
        self, relations: Relations, shifts: tuple[float | None, ...]
    ) -> LabelledGraph:
        """Evaluate the clauses. ``shifts`` has an entry for each object, then for the robot."""
        atoms = [*map(format_object_atom, range(len(relations.objects))), ROBOT_ATOM]
        facts = list(iter_scene_facts(relations, self._vocabulary))
        for atom, shift in zip(atoms, shifts, strict=True):
            if shift is not None:
                facts.append(Struct(SHIFT_PREDICATE, (atom, shift)))
        entity_rows, relation_rows, attribute_rows = (
            list(dict.fromkeys(rows)) for rows in self._solver(facts)
        )

        classes = {**dict(entity_rows), ROBOT_ATOM: ROBOT}
        vertices = {entity: vertex for vertex, entity in enumerate(classes)}
        labels = [
            ROBOT if entity == ROBOT_ATOM else self._term_to_label(term, arity=1)
            for entity, term in classes.items()
        ]
        edges = [
            Edge(vertices[source], vertices[target], self._term_to_label(term, arity=2))
            for source, term, target in relation_rows
            if source in vertices and target in vertices
        ]
        for entity, term in attribute_rows:
            if entity in vertices:
                edges.append(Edge(vertices[entity], len(labels), HAS))
                labels.append(self._term_to_label(term, arity=1))
        return canonicalize_graph(LabelledGraph(tuple(labels), tuple(edges)))[0]

    def _term_to_label(self, term: Any, arity: int) -> str:
        label = term if isinstance(term, str) else format_term(term)
        if conflict := find_name_conflict(label, arity, self._vocabulary):
            raise RuleshieldError(f"{self.source}: {conflict}")
        return label


def _compute_box_distance(first: Object, second: Object) -> float:
    """Return the distance between two axis-aligned bounding boxes, or 0 if they overlap."""
    x_gap = abs(first.x - second.x) - first.half_width - second.half_width
    y_gap = abs(first.y - second.y) - first.half_height - second.half_height
    return math.hypot(max(x_gap, 0.0), max(y_gap, 0.0))
