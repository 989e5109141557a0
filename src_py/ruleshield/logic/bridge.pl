% The Prolog side of prolog.py. Requests and replies are text, so pyswip converts no terms.
:- module(ruleshield_bridge, []).
:- dynamic loading/0, load_error/2.
:- multifile user:message_hook/3.

% Loaded code may neither write to stdout nor terminate the process.
:- set_stream(user_error, alias(user_output)).
:- at_halt(reject_halt).

reject_halt :-
    (   loading
    ->  message_line(halt, Line),
        assertz(load_error(Line, "halt would end the program; remove it")),
        cancel_halt(loading)
    ;   true
    ).

% While loading, record errors and suppress warnings.
user:message_hook(Message, Kind, _) :-
    loading,
    memberchk(Kind, [error, warning]),
    (   Kind == error
    ->  message_line(Message, Line), message_text(Message, Text), assertz(load_error(Line, Text))
    ;   true
    ).

message_line(error(syntax_error(_), file(_, Line, _, _)), Line) :- !.
message_line(error(syntax_error(_), stream(_, Line, _, _)), Line) :- !.
message_line(_, Line) :- source_location(_, Line), !.
message_line(_, 1).

message_text(Message, Text) :-
    (   Message = error(Formal, _), Formal \= resource_error(_)
    ->  WithoutContext = error(Formal, _)
    ;   WithoutContext = Message
    ),
    phrase(prolog:translate_message(WithoutContext), Lines),
    with_output_to(string(Text), print_message_lines(current_output, '', Lines)).

%! handle_request(+Goal, -Reply) is det.
%  Reply is the text of ok(Result), load_error(Line, Message) or raised(Message).
handle_request(Goal, Reply) :-
    setup_call_cleanup(
        ( current_output(Output), set_output(user_error) ),
        catch(call(Goal, Term), Error, ( message_text(Error, Text), Term = raised(Text) )),
        set_output(Output)),
    term_variables(Term, Unbound),
    findall('_'=_, member(_, Unbound), Names),
    maplist(arg(2), Names, Unbound),
    format(string(Reply), '~W .',
           [Term, [quoted(true), ignore_ops(true), dotlists(false), variable_names(Names)]]).

load_source(Module, SourceId, Text, Result) :-
    retractall(load_error(_, _)),
    setup_call_cleanup(
        ( open_string(Text, Stream), assertz(loading) ),
        load_files(Module:SourceId, [stream(Stream), silent(true)]),
        ( close(Stream), retractall(loading) )),
    ( load_error(Line, Message) -> Result = load_error(Line, Message) ; Result = ok([]) ).

unload_source(Module, SourceId, ok([])) :-
    unload_file(SourceId),
    forall(( current_predicate(Module:Predicate/Arity),
             functor(Head, Predicate, Arity),
             \+ predicate_property(Module:Head, imported_from(_)) ),
           catch(abolish(Module:Predicate/Arity), _, true)).

run_query(Module, Text, ok(Solutions)) :-
    term_string(Goal, Text, [variable_names(AllBindings), module(Module)]),
    exclude(is_hidden_binding, AllBindings, Bindings),
    findall(Bindings, Module:Goal, Solutions).

is_hidden_binding(Name=_) :- sub_atom(Name, 0, _, _, '_').
