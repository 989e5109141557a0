"""SWI-Prolog's standard operators. A lower priority binds more tightly."""

# Priority, specifier and names, as in op/3. In a specifier, f is the operator, x an operand of
# strictly lower priority, and y an operand of lower or equal priority.
_OPERATOR_TABLE = [
    (1200, "xfx", ":- --> =>"),
    (1200, "fx", ":- ?-"),
    (1150, "fx", "dynamic discontiguous initialization meta_predicate module_transparent"),
    (1150, "fx", "multifile public table thread_initialization thread_local volatile"),
    (1100, "xfy", ";"),
    (1050, "xfy", "-> *->"),
    (1000, "xfy", ","),
    (900, "fy", "\\+"),
    (800, "xfx", ":="),
    (700, "xfx", "< = =.. =@= \\=@= =:= =< == =\\= > >= @< @=< @> @>= \\= \\== as is >:< :<"),
    (600, "xfy", ":"),
    (500, "yfx", "+ - /\\ \\/"),
    (400, "yfx", "* / // mod rdiv << >> rem div xor"),
    (200, "xfx", "**"),
    (200, "xfy", "^"),
    (200, "fy", "- + \\"),
    (1, "fx", "$"),
]

#: By name: the priority, and the maximum priorities of the left and the right operand.
INFIX_OPERATORS = {
    name: (priority, priority - (specifier[0] == "x"), priority - (specifier[2] == "x"))
    for priority, specifier, names in _OPERATOR_TABLE
    if len(specifier) == 3
    for name in names.split()
}
#: By name: the priority, and the maximum priority of the operand.
PREFIX_OPERATORS = {
    name: (priority, priority - (specifier == "fx"))
    for priority, specifier, names in _OPERATOR_TABLE
    if len(specifier) == 2
    for name in names.split()
}
CONTROL_CONSTRUCTS = {(",", 2), (";", 2), ("->", 2), ("*->", 2), ("\\+", 1)}
ARGUMENT_PRIORITY = 999
CLAUSE_PRIORITY = 1200
