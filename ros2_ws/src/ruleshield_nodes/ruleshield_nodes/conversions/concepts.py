"""Convert ADC's graphs and concepts to and from ROS messages."""

from collections.abc import Sequence

from ruleshield.agents.adc.concept import Concept, unpack_concept
from ruleshield.agents.adc.discovery import ExperienceGraph
from ruleshield.agents.adc.situation import TrajectoryStep
from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph
from ruleshield_interfaces import msg


def graph_to_message(graph: LabelledGraph) -> msg.LabelledGraph:
    return msg.LabelledGraph(
        vertices=list(graph.labels),
        sources=[edge.source for edge in graph.edges],
        targets=[edge.target for edge in graph.edges],
        edges=[edge.label for edge in graph.edges],
    )


def message_to_graph(message: msg.LabelledGraph) -> LabelledGraph:
    edges = map(Edge, message.sources, message.targets, message.edges)
    return LabelledGraph(tuple(message.vertices), tuple(edges))


def concepts_to_message(concepts: Sequence[Concept], episode: int, step: int) -> msg.Concepts:
    """Return a message with ``concepts``, which take effect after ``step`` of ``episode``."""
    concept_messages = [_concept_to_message(concept) for concept in concepts]
    return msg.Concepts(episode=episode, step=step, concepts=concept_messages)


def message_to_concepts(message: msg.Concepts) -> list[Concept]:
    return [_message_to_concept(concept) for concept in message.concepts]


def experience_to_message(
    known_concepts: msg.Concepts, experience: ExperienceGraph
) -> msg.ExperienceGraph:
    """Return a request to update ``known_concepts`` from ``experience``."""
    return msg.ExperienceGraph(
        known=known_concepts,
        situations=[graph_to_message(step.situation) for step in experience.steps],
        actions=[step.action for step in experience.steps],
        fresh=experience.new_step_count,
        demanded=bool(experience.force_last_step),
    )


def message_to_experience(message: msg.ExperienceGraph) -> ExperienceGraph:
    situations = map(message_to_graph, message.situations)
    steps = list(map(TrajectoryStep, message.actions, situations))
    return ExperienceGraph(steps, message.fresh, message.demanded)


def _concept_to_message(concept: Concept) -> msg.Concept:
    return msg.Concept(
        name=concept.name,
        examples=[graph_to_message(example) for example in concept.examples],
        counts=list(concept.counts),
        definition=concept.text,
        temporal=concept.temporal,
        kept=concept.kept,
        induced=concept.induced,
    )


def _message_to_concept(message: msg.Concept) -> Concept:
    packed_concept = (
        message.name,
        map(message_to_graph, message.examples),
        message.counts,
        message.definition,
        message.temporal,
        message.kept,
        message.induced,
    )
    return unpack_concept(packed_concept)
