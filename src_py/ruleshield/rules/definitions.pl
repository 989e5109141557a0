% Definitions. Add your own: non-recursive Datalog, with comparisons and negation.
within(O, Band) :- distance(O, B), no_further(B, Band).
passes_within(O, Band) :- clearance(O, B), no_further(B, Band).
sector(O, From, To) :- direction(O, D), clockwise(From, D, To).
passes_sector(O, From, To) :- passes(O, D), clockwise(From, D, To).
moving(O) :- motion(O, M), M \== still.
beyond(O, Other) :- direction(O, D), direction(Other, D), distance(O, A), distance(Other, B),
    \+ no_further(A, B).
at_most(M, Level) :- own(M, L), level(M, L, X), level(M, Level, Y), X =< Y.
at_least(M, Level) :- own(M, L), level(M, L, X), level(M, Level, Y), X >= Y.
no_further(A, B) :- band(A, X), band(B, Y), X =< Y.
clockwise(From, D, To) :- cone(From, F), cone(To, T), cone(D, X), F =< X, X =< T.
clockwise(From, D, To) :- cone(From, F), cone(To, T), F > T, cone(D, X), X >= F.
clockwise(From, D, To) :- cone(From, F), cone(To, T), F > T, cone(D, X), X =< T.
