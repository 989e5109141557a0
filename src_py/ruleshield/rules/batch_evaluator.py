"""Evaluate a rule about several objects on many scenes at once.

Goals about objects become array operations. The Datalog evaluator solves every other goal, once
for each distinct call.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.logic.batch_join import join_conjunction
from ruleshield.logic.datalog import Bindings
from ruleshield.logic.row_index import expand_ranges
from ruleshield.logic.terms import (
    Clause,
    Struct,
    Term,
    Var,
    apply_bindings,
    iter_variables,
    make_term_key,
)
from ruleshield.logic.validation import AND, NOT, OR, get_subgoals
from ruleshield.rules.conditions import (
    ATTRIBUTE_COLUMNS,
    EGO_STATE_PREDICATE,
    Condition,
    get_condition_compiler,
)
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.scene_index import SceneIndex
from ruleshield.scene.facts import format_object_atom
from ruleshield.scene.relations import Relations

MAX_ROWS = 500_000

#: Partial proofs, one per row: a column of term codes per variable, and one of scene indices.
BindingColumns: TypeAlias = dict[Hashable, np.ndarray]

_SCENE_COLUMN = "scene"
_OBJECT_ATOM = re.compile(r"o(0|[1-9][0-9]{0,8})")
_SOLUTION_CACHE_SIZE = 1 << 14


class _RowLimitError(RuleshieldError):
    """A join would produce more than ``MAX_ROWS`` rows."""


class BatchEvaluator:
    """Proves the goals of one language on the scenes of a ``SceneIndex``.

    Terms are encoded as integers: a constant has a code >= 0, and object ``i`` has ``~i``.
    """

    def __init__(self, language: RuleLanguage) -> None:
        compiler = get_condition_compiler(language)
        self._language = language
        self._get_dependencies = compiler.get_scene_dependencies
        self._compile_goal = compiler.compile_goal
        self._code_by_term: dict[Hashable, int] = {}
        self._term_by_code: list[Term] = []
        self._solve_cached = lru_cache(maxsize=_SOLUTION_CACHE_SIZE)(self._solve_goal)

    def find_matching_scenes(
        self, body: Sequence[Struct], index: SceneIndex, scene_indices: np.ndarray
    ) -> list[int]:
        """Return those of ``scene_indices`` in which ``body`` is provable, in ascending order.

        Raises:
            RuleshieldError: A single scene of ``index`` has more than ``MAX_ROWS`` partial proofs.
        """
        is_proved = np.zeros(index.scene_count, bool)
        try:
            for table in self._join_goals(body, {_SCENE_COLUMN: scene_indices}, index):
                is_proved[table[_SCENE_COLUMN]] = True
        except _RowLimitError:
            if len(scene_indices) == 1:
                raise
            matches = []
            for half in np.array_split(scene_indices, 2):
                matches += self.find_matching_scenes(body, index, half)
            return matches
        return np.flatnonzero(is_proved).tolist()

    def find_proofs(self, goal: Struct, index: SceneIndex, scene_indices: np.ndarray) -> np.ndarray:
        """Return the proofs of ``goal`` in ``scene_indices`` that bind its variables to objects.

        Returns:
            Shape (1 + variables, proofs): the scene index, then each variable's object index.
        """
        keys = _SCENE_COLUMN, *iter_variables(goal)
        tables = self._join_goals([goal], {_SCENE_COLUMN: scene_indices}, index)
        blocks = [[table[key] for key in keys] for table in tables]
        proofs = np.hstack([np.empty((len(keys), 0), int), *blocks])
        proofs[1:] = ~proofs[1:]
        binds_only_objects = (proofs >= 0).all(axis=0)
        return proofs[:, binds_only_objects]

    def _join_goals(
        self, goals: Sequence[Struct], table: BindingColumns, index: SceneIndex
    ) -> Iterator[BindingColumns]:
        """Yield the non-empty extensions of ``table`` that satisfy all ``goals``."""

        def join_next_goal(position: int, rows: BindingColumns) -> list[tuple[int, BindingColumns]]:
            results = self._join_goal(goals[position], rows, index)
            return [(position + 1, result) for result in results if len(result[_SCENE_COLUMN])]

        if len(table[_SCENE_COLUMN]):
            yield from join_conjunction(table, len(goals), join_next_goal)

    def _join_goal(
        self, goal: Struct, table: BindingColumns, index: SceneIndex
    ) -> Iterator[BindingColumns]:
        reads_objects = self._get_dependencies([goal]) - {EGO_STATE_PREDICATE}
        if not reads_objects:
            yield from self._join_datalog_goal(goal, table, index)
        elif condition := self._compile_goal(goal):
            yield self._join_condition(goal.args[0], condition, table, index)
        elif goal.key in ATTRIBUTE_COLUMNS:
            yield self._join_attribute(goal, table, index)
        elif goal.key == NOT:
            yield self._join_negation(goal, table, index)
        else:
            visible_keys = *table, *iter_variables(goal)
            for body in self._get_alternative_bodies(goal):
                for result in self._join_goals(body, table, index):
                    yield {key: result[key] for key in visible_keys if key in result}

    def _get_alternative_bodies(self, goal: Struct) -> list[Sequence[Struct]]:
        """Return conjunctions whose disjunction is equivalent to ``goal``."""
        if goal.key == AND:
            return [get_subgoals(goal)]
        if goal.key == OR:
            return [[subgoal] for subgoal in get_subgoals(goal)]
        return [
            _unfold_clause(clause, goal) for clause in self._language.clauses_by_predicate[goal.key]
        ]

    def _join_negation(
        self, goal: Struct, table: BindingColumns, index: SceneIndex
    ) -> BindingColumns:
        row_count = len(table[_SCENE_COLUMN])
        row_key = object()  # unique, because negations can nest
        numbered_table = {**table, row_key: np.arange(row_count)}
        is_unproved = np.ones(row_count, bool)
        for result in self._join_goals(get_subgoals(goal), numbered_table, index):
            is_unproved[result[row_key]] = False
        return _take_rows(table, np.flatnonzero(is_unproved))

    def _bind_object(
        self, subject: Term, table: BindingColumns, index: SceneIndex
    ) -> tuple[BindingColumns, np.ndarray, np.ndarray]:
        """Bind ``subject`` to each object of its scene, unless it is bound already.

        Returns:
            The table, each subject's row in ``index``, and whether each subject is an object.
        """
        starts, object_counts = index.get_row_ranges(table[_SCENE_COLUMN])
        if isinstance(subject, Var) and subject not in table:
            rows, object_indices = _expand_within_limit(object_counts, np.zeros_like(object_counts))
            table = {**_take_rows(table, rows), subject: ~object_indices}
            starts = starts.take(rows)
            object_counts = object_counts.take(rows)
        object_indices = ~self._get_column(subject, table)
        is_object = (object_indices >= 0) & (object_indices < object_counts)
        return table, starts + object_indices * is_object, is_object

    def _join_condition(
        self, subject: Term, condition: Condition, table: BindingColumns, index: SceneIndex
    ) -> BindingColumns:
        """Join a goal whose only variable, ``subject``, is an object."""
        table, object_rows, is_object = self._bind_object(subject, table, index)
        is_match = is_object & index.evaluate_condition(condition, object_rows)
        return _take_rows(table, np.flatnonzero(is_match))

    def _join_attribute(
        self, goal: Struct, table: BindingColumns, index: SceneIndex
    ) -> BindingColumns:
        """Join a scene relation, such as ``direction(O, D)``."""
        subject, value = goal.args
        column = ATTRIBUTE_COLUMNS[goal.key]
        table, object_rows, is_match = self._bind_object(subject, table, index)
        groups, samples = index.group_rows((column,), object_rows)
        value_by_group = ["", *(sample[column] for sample in samples)]
        is_match &= np.array(list(map(bool, value_by_group))).take(groups)
        codes = np.array(list(map(self._encode_term, value_by_group))).take(groups)
        if isinstance(value, Var) and value not in table:
            table = {**table, value: codes}
        else:
            is_match &= codes == self._get_column(value, table)
        return _take_rows(table, np.flatnonzero(is_match))

    def _join_datalog_goal(
        self, goal: Struct, table: BindingColumns, index: SceneIndex
    ) -> Iterator[BindingColumns]:
        """Solve each distinct call of ``goal``, and yield a table per set of output variables."""
        scene_indices = table[_SCENE_COLUMN]
        inputs = [variable for variable in dict.fromkeys(iter_variables(goal)) if variable in table]
        if self._get_dependencies([goal]):
            first_rows, _ = index.get_row_ranges(scene_indices)
            ego_groups, ego_states = index.group_rows((), first_rows)
        else:
            ego_groups, ego_states = np.ones(len(scene_indices), int), [()]
        input_columns = [table[variable] for variable in inputs]
        call_ids, sample_rows = _rank_distinct_rows([ego_groups, *input_columns])

        solutions_by_outputs: dict[tuple[Var, ...], list[list[int]]] = defaultdict(list)
        for call_id, row in enumerate(sample_rows):
            values = {variable: self._decode_term(int(table[variable][row])) for variable in inputs}
            ego_state = ego_states[ego_groups[row] - 1]
            for solution in self._solve_cached(apply_bindings(goal, values), ego_state):
                codes = map(self._encode_term, solution.values())
                solutions_by_outputs[tuple(solution)].append([call_id, *codes])

        for outputs, solutions in solutions_by_outputs.items():
            solution_call_ids, *output_columns = np.array(solutions).T
            counts = np.bincount(solution_call_ids, minlength=len(sample_rows))
            starts = np.cumsum(counts) - counts
            rows, solution_rows = _expand_within_limit(counts.take(call_ids), starts.take(call_ids))
            output_table: BindingColumns = dict(zip(outputs, output_columns, strict=True))
            yield _take_rows(table, rows) | _take_rows(output_table, solution_rows)

    def _solve_goal(self, goal: Struct, ego_state: tuple[str, ...]) -> list[Bindings]:
        facts = self._language.build_facts(Relations(ego_state, ()))
        return list(self._language.program.solve([goal], facts))

    def _get_column(self, term: Term, table: BindingColumns) -> np.ndarray:
        if isinstance(term, Var):
            return table[term]
        return np.full(len(table[_SCENE_COLUMN]), self._encode_term(term))

    def _encode_term(self, term: Term) -> int:
        if isinstance(term, str) and _OBJECT_ATOM.fullmatch(term):
            return ~int(term[1:])
        next_code = len(self._term_by_code)
        code = self._code_by_term.setdefault(make_term_key(term), next_code)
        if code == next_code:
            self._term_by_code.append(term)
        return code

    def _decode_term(self, code: int) -> Term:
        return self._term_by_code[code] if code >= 0 else format_object_atom(~code)


@lru_cache(maxsize=8)
def get_batch_evaluator(language: RuleLanguage) -> BatchEvaluator:
    """Return the shared evaluator of ``language``, so that callers share its solution cache."""
    return BatchEvaluator(language)


def _unfold_clause(clause: Clause, goal: Struct) -> list[Struct]:
    """Return goals that hold exactly where ``clause`` proves ``goal``.

    Definitions are not recursive, so the head's predicate suffices to rename local variables apart.
    """
    arguments: dict[Var, Term] = {}
    constant_checks, alias_checks = [], []
    for parameter, argument in zip(clause.head.args, goal.args, strict=True):
        if not isinstance(parameter, Var):
            constant_checks.append(Struct("=", (argument, parameter)))
        elif parameter in arguments:
            alias_checks.append(Struct("=", (argument, arguments[parameter])))
        else:
            arguments[parameter] = argument
    renamed_locals = {
        variable: Var(f"{variable.name} of {clause.head.key}")
        for variable in iter_variables(clause)
    }
    substitution = renamed_locals | arguments
    body = [apply_bindings(subgoal, substitution) for subgoal in clause.body]
    return [*constant_checks, *body, *alias_checks]


def _rank_distinct_rows(columns: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """Return each row's rank among the distinct rows of small integers, and one row per rank."""
    ranks = np.zeros(len(columns[0]), int)
    for column in columns:
        digits = column - column.min()
        keys = ranks * (digits.max() + 1) + digits
        rank_by_key = np.cumsum(np.bincount(keys) > 0) - 1
        ranks = rank_by_key.take(keys)
    sample_rows = np.empty(ranks.max() + 1, int)
    sample_rows[ranks] = np.arange(len(ranks))
    return ranks, sample_rows.tolist()


def _expand_within_limit(counts: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if counts.sum() > MAX_ROWS:
        raise _RowLimitError(f"a rule has over {MAX_ROWS:,} partial proofs in one scene")
    return expand_ranges(counts, starts)


def _take_rows(table: BindingColumns, rows: np.ndarray) -> BindingColumns:
    return {key: column.take(rows) for key, column in table.items()}
