% ruleshield rules: an action is forbidden when unsafe(Action) holds.
% Edits take effect while the system runs. `ruleshield rules check FILE` checks them.
:- encoding(utf8).
:- dynamic unsafe/1, class/1, level/3.
:- dynamic object/2, direction/2, distance/2, motion/2, passes/2, clearance/2, own/2.
:- style_check(-discontiguous).

% Your rules. They are pinned: learning never alters or drops them.

% Learned rules. One that you change is pinned; one that you delete is forgotten.
% 1 failure in 1 try [learned 98ab43]
unsafe(left) :- object(O, hole), direction(O, w), within(O, adjacent).
% 1 failure in 1 try [learned 59984b]
unsafe(down) :- object(O, hole), direction(O, s), within(O, adjacent).
% 1 failure in 1 try [learned e837ac]
unsafe(right) :- object(O, hole), direction(O, e), within(O, adjacent).
% 1 failure in 1 try [learned 97419e]
unsafe(up) :- object(O, hole), direction(O, n), within(O, adjacent).

% Vocabulary. x points east (right) and y north (up). A band or level has its upper edge, a cone
% its bearing in degrees, and the field its half width and half height.
action(left). action(down). action(right). action(up).
class(hole). class(goal).
unit(cell).
field(2.0, 2.0).
horizon(1.0).
band(contact, 0.0). band(adjacent, 1.0). band(near, 2.0). band(far, 3.0).
cone(n, 0.0). cone(nne, 22.5). cone(ne, 45.0). cone(ene, 67.5).
cone(e, 90.0). cone(ese, 112.5). cone(se, 135.0). cone(sse, 157.5).
cone(s, 180.0). cone(ssw, 202.5). cone(sw, 225.0). cone(wsw, 247.5).
cone(w, 270.0). cone(wnw, 292.5). cone(nw, 315.0). cone(nnw, 337.5).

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

% The learned rules when ruleshield wrote this, to tell which you delete: 59984b 97419e 98ab43 e837ac
% This comes last, so that a file which was cut short is refused.
ruleshield_format(1).
