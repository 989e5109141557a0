% Concepts that ADC has discovered. A is the robot at one moment. Try: do_action(t0).
:- dynamic down/2.
:- dynamic e/2.
:- dynamic goal/1.
:- dynamic hole/1.
:- dynamic left/2.
:- dynamic n/2.
:- dynamic right/2.
:- dynamic robot/1.
:- dynamic s/2.
:- dynamic touches/2.
:- dynamic up/2.
:- dynamic w/2.

% Concepts
% 9 examples
c1(A) :- s(B, A), hole(B).
% 4 examples
c2(A) :- touches(B, A), hole(B).
% a singleton
c3(A) :- c1(A), down(A, B), c2(B).
% 9 examples
c4(A) :- e(B, A), hole(B).
% 7 examples
c5(A) :- w(B, A), hole(B).
% a singleton
c8(A) :- c4(A), left(A, B), c2(B).
% a singleton
c9(A) :- c5(A), left(A, B), c2(B).
% 7 examples
c10(A) :- n(B, A), hole(B).
% a singleton
c11(A) :- c10(A), up(A, B), c2(B).
% a singleton
c12(A) :- c4(A), right(A, B), c2(B).
% 6 examples
c13(A) :- e(B, A), goal(B).
% 6 examples
c14(A) :- c10(A), touches(B, A), goal(B).
% 6 examples
c17(A) :- c13(A), right(A, B), c14(B).
% 4 examples
c18(A) :- c5(A), right(A, B), c13(B).
% 5 examples
c19(A) :- touches(B, A), goal(B).
% 3 examples
c21(A) :- c10(A), down(A, B), c5(B).

% States
state(1, A) :- robot(A).
state(2, A) :- c4(A).
state(3, A) :- c1(A).
state(4, A) :- c10(A).
state(5, A) :- c5(A).
state(6, A) :- c13(A).
state(7, A) :- c10(A), c14(A), c19(A).
state(8, A) :- c2(A).
state(9, A) :- c4(A), c5(A).

% operator(State, Action, Next, Adds, Deletes, Effect, Times)
operator(1, left, 1, [], [], nothing, 1).
operator(1, left, 3, [c1], [], move, 1).
operator(1, down, 2, [c4], [], move, 9).
operator(1, down, 9, [c4, c5], [], move, 3).
operator(1, right, 3, [c1], [], move, 8).
operator(1, up, 1, [], [], nothing, 3).
operator(2, down, 3, [c1], [c4], move, 7).
operator(2, down, 6, [c13], [c4], move, 5).
operator(2, right, 8, [c2], [c4], ruin, 1).
operator(2, up, 1, [], [c4], move, 1).
operator(2, up, 9, [c5], [], move, 1).
operator(3, left, 1, [], [c1], move, 5).
operator(3, left, 3, [], [], nothing, 2).
operator(3, down, 8, [c2], [c1], ruin, 1).
operator(3, right, 1, [], [c1], move, 3).
operator(3, right, 4, [c10], [c1], move, 10).
operator(3, right, 3, [], [], nothing, 1).
operator(3, up, 3, [], [], nothing, 2).
operator(4, left, 3, [c1], [c10], move, 3).
operator(4, down, 5, [c5], [c10], move, 5).
operator(4, right, 2, [c4], [c10], move, 2).
operator(4, up, 8, [c2], [c10], ruin, 1).
operator(5, down, 5, [], [], nothing, 1).
operator(5, right, 6, [c13], [c5], move, 6).
operator(5, up, 4, [c10], [c5], move, 1).
operator(6, left, 5, [c5], [c13], move, 2).
operator(6, down, 6, [], [], nothing, 2).
operator(6, right, 7, [c10, c14, c19], [c13], goal, 6).
operator(6, up, 2, [c4], [c13], move, 3).
operator(9, left, 8, [c2], [c4, c5], ruin, 1).
operator(9, down, 2, [], [c5], move, 2).
operator(9, up, 1, [], [c4, c5], move, 1).

% The plan
plan([down, down, right, down, right, right]).
do_action(T0) :- state(1, T0), down(T0, T1), state(2, T1), down(T1, T2), state(3, T2), right(T2, T3), state(4, T3), down(T3, T4), state(5, T4), right(T4, T5), state(6, T5), right(T5, T6), state(7, T6).

% A greedy episode
down(t0, t1).
down(t1, t2).
down(t3, t4).
e(t1_0, t1).
e(t5_0, t5).
goal(t5_0).
goal(t6_0).
hole(t1_0).
hole(t2_0).
hole(t3_0).
hole(t4_0).
hole(t6_1).
n(t3_0, t3).
n(t6_1, t6).
right(t2, t3).
right(t4, t5).
right(t5, t6).
robot(t0).
robot(t1).
robot(t2).
robot(t3).
robot(t4).
robot(t5).
robot(t6).
s(t2_0, t2).
touches(t6_0, t6).
w(t4_0, t4).
