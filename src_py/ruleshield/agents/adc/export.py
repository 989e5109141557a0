"""Export of ADC's model, as a Prolog program and as background knowledge for rule induction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ruleshield.agents.adc.concept import AbstractState, Concept, ConceptLibrary
from ruleshield.agents.adc.operators import OperatorModel
from ruleshield.agents.adc.situation import (
    HAS,
    ROBOT,
    TrajectoryStep,
    find_robot_vertex,
    graph_to_literals,
)
from ruleshield.logic.formatter import format_clause, format_term
from ruleshield.logic.terms import LIST, Clause, Struct, Var

_PROGRAM_HEADER = (
    "Concepts that ADC has discovered. A is the robot at one moment. Try: do_action(t0)."
)
_OPERATORS_HEADER = "operator(State, Action, Next, Adds, Deletes, Effect, Times)"


def number_states(
    operators: OperatorModel, episode: Sequence[TrajectoryStep]
) -> dict[AbstractState, int]:
    """Number the states from 1: first those of ``episode``, then the others in ``operators``."""
    situations = [*(step.situation for step in episode), *operators.situations]
    states = dict.fromkeys(map(operators.library.get_state, situations))
    return {state: number for number, state in enumerate(states, 1)}


def format_program(
    operators: OperatorModel, actions: Sequence[str], episode: Sequence[TrajectoryStep]
) -> str:
    """Return the contents of ``concepts.pl``.

    Args:
        operators: The source of the concepts, states and operators.
        actions: The name of each action index.
        episode: The steps that are exported as the plan and as facts.
    """
    library = operators.library
    state_numbers = number_states(operators, episode)
    episode_states = [state_numbers[library.get_state(step.situation)] for step in episode]
    facts = sorted(_iter_episode_facts(episode), key=lambda fact: fact.key)
    state_clauses = [_build_state_clause(number, state) for state, number in state_numbers.items()]
    sections = {
        _PROGRAM_HEADER: _format_dynamic_declarations(library, facts),
        "Concepts": [_format_concept(concept) for concept in library.kept],
        "States": _format_clauses(state_clauses),
        _OPERATORS_HEADER: _format_clauses(_iter_operator_facts(operators, actions, state_numbers)),
        "The plan": _format_clauses(_iter_plan_clauses(episode, episode_states)),
        "A greedy episode": _format_clauses(map(Clause, facts)),
    }
    blocks = ["\n".join([f"% {title}", *lines]) for title, lines in sections.items()]
    return "\n\n".join(blocks) + "\n"


def iter_resulting_attributes(
    concept: Concept, library: ConceptLibrary
) -> Iterator[tuple[str, str]]:
    """Yield (class, attribute after the action) for the classes in a transition's precondition.

    Args:
        concept: Yields nothing unless it spans exactly one action.
        library: Contains the concepts before and after the action.
    """
    if not concept.transition:
        return
    before_name, _, after_name = concept.transition
    before = library.concepts.get(before_name)
    after = library.concepts.get(after_name)
    if before is None or after is None:
        return
    class_names = set(before.examples[0].labels) - {ROBOT}
    labels, edges = after.examples[0]
    for edge in edges:
        if edge.label == HAS and labels[edge.source] in class_names:
            yield labels[edge.source], labels[edge.target]


def define_object_classes(library: ConceptLibrary) -> list[Clause]:
    """Define the object classes that an action distinguishes in ``library``, such as movable.

    The clauses are in the language of rule files: ``equal_after_push(O) :- object(O, blue)``.
    """
    results_by_action: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for concept in library.kept:
        for class_name, attribute in iter_resulting_attributes(concept, library):
            action = concept.examples[0].edges[0].label
            results_by_action[action].add((attribute, class_name))

    variable = Var("O")
    clauses = []
    for action, results in sorted(results_by_action.items()):
        if len({attribute for attribute, _ in results}) > 1:
            for attribute, class_name in sorted(results):
                head = Struct(f"{attribute}_after_{action}", (variable,))
                clauses.append(Clause(head, (Struct("object", (variable, class_name)),)))
    return clauses


def _format_dynamic_declarations(library: ConceptLibrary, facts: list[Struct]) -> list[str]:
    """Declare the extensional predicates, so that a call to one without facts is no error."""
    definitions = [clause for concept in library.kept for clause in concept.definition]
    used = {goal.key for clause in definitions for goal in clause.body}
    used.update(fact.key for fact in facts)
    defined = {clause.head.key for clause in definitions}
    return [f":- dynamic {format_term(Struct('/', key))}." for key in sorted(used - defined)]


def _format_concept(concept: Concept) -> str:
    support = "a singleton" if concept.is_singleton else f"{sum(concept.counts)} examples"
    return f"% {support}\n{concept.text}"


def _format_clauses(clauses: Iterable[Clause]) -> list[str]:
    return [format_clause(clause) for clause in clauses]


def _build_state_clause(number: int, state: AbstractState) -> Clause:
    robot = Var("A")
    body = tuple(Struct(name, (robot,)) for name in state or [ROBOT])
    return Clause(Struct("state", (number, robot)), body)


def _iter_operator_facts(
    operators: OperatorModel, actions: Sequence[str], state_numbers: dict[AbstractState, int]
) -> Iterator[Clause]:
    for operator in sorted(operators, key=lambda item: (state_numbers[item.before], item.action)):
        arguments = (
            state_numbers[operator.before],
            actions[operator.action],
            state_numbers[operator.after],
            Struct(LIST, operator.add_list),
            Struct(LIST, operator.delete_list),
            operator.effect,
            operator.observation_count,
        )
        yield Clause(Struct("operator", arguments))


def _iter_plan_clauses(
    episode: Sequence[TrajectoryStep], state_numbers: list[int]
) -> Iterator[Clause]:
    """Yield the ``plan/1`` fact and the ``do_action/1`` clause of ``episode``."""
    actions = tuple(step.action for step in episode[1:])
    yield Clause(Struct("plan", (Struct(LIST, actions),)))

    times = [Var(f"T{index}") for index in range(len(episode))]
    body = [Struct("state", (state_numbers[0], times[0]))]
    for index, action in enumerate(actions, 1):
        body.append(Struct(action, (times[index - 1], times[index])))
        body.append(Struct("state", (state_numbers[index], times[index])))
    yield Clause(Struct("do_action", (times[0],)), tuple(body))


def _iter_episode_facts(episode: Sequence[TrajectoryStep]) -> Iterator[Struct]:
    for index, (action, situation) in enumerate(episode):
        constants = [f"t{index}_{vertex}" for vertex in range(len(situation.labels))]
        constants[find_robot_vertex(situation) or 0] = f"t{index}"
        yield from graph_to_literals(situation, constants.__getitem__)
        if action:
            yield Struct(action, (f"t{index - 1}", f"t{index}"))
