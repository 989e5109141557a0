import pytest
from helpers.rule_samples import make_rule_file_text, make_rules

from ruleshield.errors import SourceError


@pytest.mark.parametrize(
    "fact",
    [
        "band(cm45, 0,45).",
        "band(cm45).",
        "band(cm45, '0.45').",
        'band("cm45", 0.45).',
        "band(0.45, cm45).",
        "band(cm45, -0.45).",
        "band(cm45, 1.5NaN).",
        "band(cm45, 45/100).",
        "level(speed, top, 1,5).",
        "level(top, 1.5).",
        "field(10).",
        "field(2,5, 2,5).",
        "horizon(1,5).",
        "horizon.",
        "cone(n, 22,5).",
        "class(car, truck).",
        "class(7).",
        "class([car, truck]).",
        "action(up, down).",
        "class_is(car).",
        "action_is(up, down, vertical).",
        "unit(m, s).",
    ],
)
def test_malformed_vocabulary_fact_is_rejected_at_its_line(fact):
    with pytest.raises(SourceError) as caught:
        make_rules(fact)
    assert caught.value.line == make_rule_file_text(fact).splitlines().index(fact) + 1


def test_called_predicate_may_share_name_with_vocabulary_fact():
    rules = make_rules("class(car, heavy). unsafe(up) :- object(_, C), class(C, heavy).")
    assert rules.language.custom_predicates == [("class", 2)]
