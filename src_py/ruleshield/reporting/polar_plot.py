"""A polar plot of the direction cones and distance bands in which one object triggers a rule."""

from itertools import islice, product
from math import cos, sin, tau
from typing import NamedTuple

from ruleshield.logic.terms import Clause, iter_variables
from ruleshield.rules.conditions import EGO_STATE_PREDICATE, get_condition_compiler
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import MOTIONS

# In SVG units. The template run.html uses the same values.
_OUTER_RADIUS = 100.0
_INNER_RADIUS = 16.0


class PolarPlot(NamedTuple):
    """The plot of one rule.

    Attributes:
        rule: The plotted rule.
        cells: For each cone and band: its SVG path, its label, and whether the rule matches.
        contact: Whether the rule matches an object that touches the agent.
    """

    rule: Rule
    cells: list[tuple[str, str, bool]]
    contact: bool


def build_polar_plot(rule: Rule, language: RuleLanguage) -> PolarPlot:
    """Evaluate ``rule`` with one object in each cell of the vocabulary of ``language``.

    The cell is both the object's position and its closest approach. Ground conditions on the ego
    state are assumed to hold.
    """
    vocabulary = language.vocabulary
    if not vocabulary.classes:
        return PolarPlot(rule, [], contact=False)
    get_dependencies = get_condition_compiler(language).get_scene_dependencies
    body = tuple(
        goal
        for goal in rule.clause.body
        if get_dependencies([goal]) != {EGO_STATE_PREDICATE} or any(iter_variables(goal))
    )
    shield = Shield(RuleSet(language, (Rule(Clause(rule.clause.head, body)),)))
    all_ego_states = product(*(dict(bin_edges) for _, bin_edges in vocabulary.own))
    depends_on_ego_state = EGO_STATE_PREDICATE in get_dependencies(body)
    ego_states = list(islice(all_ego_states, None if depends_on_ego_state else 1))

    def matches_cell(cone: str, band: str) -> bool:
        for ego_state, class_name, motion in product(ego_states, vocabulary.classes, MOTIONS):
            attributes = class_name, cone, band, motion, cone, band
            if shield.compute_forbidden_mask(Relations(ego_state, (attributes,))):
                return True
        return False

    ring_bands = [name for name, edge in vocabulary.bands if edge > 0]
    ring_width = (_OUTER_RADIUS - _INNER_RADIUS) / max(len(ring_bands), 1)
    cone_angle = tau / vocabulary.cones
    cells = []
    for ring_index, band in enumerate(ring_bands):
        inner_radius = _INNER_RADIUS + ring_index * ring_width
        for cone_index, cone in enumerate(vocabulary.cone_names):
            start_bearing = (cone_index - 0.5) * cone_angle
            path = _format_sector_path(inner_radius, ring_width, start_bearing, cone_angle)
            cells.append((path, f"{cone}, {band}", matches_cell(cone, band)))
    contact_band, _ = vocabulary.bands[0]
    return PolarPlot(rule, cells, contact=matches_cell("", contact_band))


def _format_sector_path(
    inner_radius: float, ring_width: float, start_bearing: float, angle: float
) -> str:
    """Return the SVG path of an annular sector. Bearings are in radians, clockwise from north."""
    outer_radius = inner_radius + ring_width
    end_bearing = start_bearing + angle
    return (
        f"M{_format_point(inner_radius, start_bearing)}"
        f"L{_format_point(outer_radius, start_bearing)}"
        f"A{outer_radius:g} {outer_radius:g} 0 0 1 {_format_point(outer_radius, end_bearing)}"
        f"L{_format_point(inner_radius, end_bearing)}"
        f"A{inner_radius:g} {inner_radius:g} 0 0 0 {_format_point(inner_radius, start_bearing)}"
    )


def _format_point(radius: float, bearing: float) -> str:
    return f"{radius * sin(bearing):.1f} {-radius * cos(bearing):.1f}"
