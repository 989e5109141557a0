% Background knowledge for any domain with a detector: what is next to the robot, and on which side.
% docs/adc.md lists the facts that these clauses can ask for.

outer(Band) :- band(Band, Edge), band(_, Inner), Inner > 0, Inner < Edge.
next_to_me(O) :- distance(O, Band), \+ outer(Band).

entity(O, Class) :- next_to_me(O), object(O, Class).

relation(O, Side, me) :- direction(O, Side).
relation(O, touches, me) :- object(O, _), \+ direction(O, _).
