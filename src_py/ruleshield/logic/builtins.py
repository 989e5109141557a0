"""The built-in tests that Datalog rules may use, and the predicates that they may not define."""

import math
import operator
from collections.abc import Callable

from ruleshield.errors import RuleshieldError
from ruleshield.logic.formatter import format_term
from ruleshield.logic.terms import PredicateKey, Term, is_identical

_ARITHMETIC_CONSTANTS = {"e": math.e, "pi": math.pi, "inf": math.inf, "nan": math.nan}
_COMPARISON_OPERATORS = {
    "<": operator.lt,
    "=<": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=:=": operator.eq,
    "=\\=": operator.ne,
}


def evaluate_number(term: Term) -> float:
    """Return the value of the constant ``term`` in Prolog arithmetic."""
    if isinstance(term, int | float):
        return term
    if isinstance(term, str) and term in _ARITHMETIC_CONSTANTS:
        return _ARITHMETIC_CONSTANTS[term]
    raise RuleshieldError(f"cannot compare {format_term(term)}, which is not a number")


def _make_numeric_test(compare: Callable[[float, float], bool]) -> Callable[[Term, Term], bool]:
    return lambda left, right: compare(evaluate_number(left), evaluate_number(right))


def _is_different(left: Term, right: Term) -> bool:
    return not is_identical(left, right)


COMPARISONS = {(name, 2) for name in _COMPARISON_OPERATORS}
BUILTIN_TESTS: dict[PredicateKey, Callable[..., bool]] = {
    **{(name, 2): _make_numeric_test(compare) for name, compare in _COMPARISON_OPERATORS.items()},
    ("==", 2): is_identical,
    ("\\==", 2): _is_different,
    ("\\=", 2): _is_different,  # the operands are ground, so this equals \==
    ("true", 0): lambda: True,
    ("fail", 0): lambda: False,
    ("false", 0): lambda: False,
}

# SWI-Prolog protects its ISO built-ins, compiles some others inline, and calls some as hooks.
_RESERVED_NAMES_BY_ARITY = {
    0: "! at_end_of_stream fail false flush_output halt nl repeat true end_of_file $",
    1: r"""\+ abolish acyclic_term asserta assertz at_end_of_stream atom atomic call callable close
        compound current_input current_output current_predicate discontiguous dynamic float
        flush_output get_byte get_char get_code ground halt initialization integer multifile nl
        message_queue_destroy mutex_destroy mutex_lock mutex_trylock mutex_unlock nonvar number
        once peek_byte peek_char peek_code put_byte put_char put_code read retract retractall
        set_input set_output thread_detach thread_get_message thread_peek_message thread_self
        throw var write write_canonical writeq string rational portray library_directory :- ?- $""",
    2: r""", -> *-> ; | < = =.. =:= =< == =\= > >= @< @=< @> @>= \= \== : :- --> => @ atom_chars
        atom_codes atom_length call char_code char_conversion clause close copy_term
        current_char_conversion current_prolog_flag get_byte get_char get_code is keysort length
        message_queue_create message_queue_property mutex_create mutex_property number_chars
        number_codes peek_byte peek_char peek_code phrase predicate_property put_byte put_char
        put_code read read_term set_prolog_flag set_stream_position sort stream_property
        subsumes_term term_variables thread_get_message thread_peek_message thread_property
        thread_send_message thread_signal unify_with_occurs_check with_mutex write
        write_canonical write_term writeq term_expansion goal_expansion file_search_path
        prolog_load_file prolog_file_type expand_answer""",
    3: """arg atom_concat bagof call catch compare current_op findall functor numbervars op open
        phrase read_term setof thread_create thread_get_message write_term exception
        message_hook thread_message_hook""",
    4: "call open term_expansion goal_expansion expand_query",
    5: "sub_atom",
}
RESERVED_PREDICATES: set[PredicateKey] = {
    *((name, arity) for arity, names in _RESERVED_NAMES_BY_ARITY.items() for name in names.split()),
    *(("call", arity) for arity in range(1, 64)),
}
