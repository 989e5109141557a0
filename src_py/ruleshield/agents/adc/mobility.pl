% Background knowledge for the mobility of objects, after Table 1 of the ADC paper. Metres.
% equal and different compare a thing's position before the last action with its position now.

entity(O, Colour) :- object(O, Colour), within(O, reach).
entity(O, green) :- object(O, green).

relation(O, in_front_of_me, me) :- sector(O, nnw, nne).

attribute(O, equal) :- shift(O, Metres), Metres =< 0.2.
attribute(O, different) :- shift(O, Metres), Metres > 0.2.
