"""Parse the scene that the arguments of ``rules explain`` describe."""

import math

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.scene.objects import Object
from ruleshield.scene.vocabulary import Vocabulary

OBJECT_SYNTAX = "CLASS:X,Y[,VX,VY[,WIDTH,HEIGHT]]"


def parse_ego_state(texts: list[str], vocabulary: Vocabulary) -> tuple[float, ...]:
    """Return a value for each state variable of ``vocabulary``.

    Args:
        texts: For each variable, a number, or the name of a bin, which means the bin's edge.
        vocabulary: Defines the variables and their bins.
    """
    if len(texts) != len(vocabulary.own):
        names = ", ".join(vocabulary.sorts["measure"]) or "none"
        raise RuleshieldError(f"--own takes a number or a level for each of: {names}")
    values = []
    for text, (variable, bin_edges) in zip(texts, vocabulary.own, strict=True):
        edge_by_bin = dict(bin_edges)
        try:
            values.append(float(edge_by_bin.get(text, text)))
        except ValueError:
            message = format_unknown_name_error(f"level of {variable}", text, edge_by_bin)
            raise RuleshieldError(message) from None
    return tuple(values)


def parse_object(text: str, vocabulary: Vocabulary) -> Object:
    """Parse ``text`` of the form ``OBJECT_SYNTAX``, with a class and the unit of ``vocabulary``."""
    class_name, _, numbers = text.rpartition(":")
    try:
        values = [float(number) for number in numbers.split(",")]
    except ValueError:
        values = []
    if len(values) not in (2, 4, 6) or not all(map(math.isfinite, values)):
        raise RuleshieldError(f"'{text}' is not of the form {OBJECT_SYNTAX}")
    class_name = vocabulary.resolve_class(class_name)
    if class_name not in vocabulary.classes:
        raise RuleshieldError(format_unknown_name_error("class", class_name, vocabulary.classes))
    x, y, vx, vy, width, height = [*values, 0, 0, 0, 0][:6]
    return Object(class_name, x, y, width / 2, height / 2, vx, vy)
