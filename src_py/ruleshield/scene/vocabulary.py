"""The names that rules may use, and their numeric definitions."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.names import normalize_class_name

COMPASS_POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw".split()  # noqa: SIM905
MOTIONS = ("still", "approaching", "passing", "receding")
MAX_ACTIONS = 63  # an action mask fits in an int64
MAX_CONES = 360

#: The named bins of a quantity, each with its inclusive upper edge, in ascending order.
BinEdges = tuple[tuple[str, float], ...]
#: Named sets of classes or of actions.
NameGroups = tuple[tuple[str, tuple[str, ...]], ...]

#: The relations that describe one object, and the sort (type) of each one's value.
#: ``passes`` and ``clearance`` are the object's direction and distance at its closest approach.
RELATIONS = {
    "object": "class",
    "direction": "cone",
    "distance": "band",
    "motion": "motion",
    "passes": "cone",
    "clearance": "band",
}


@dataclass(frozen=True)
class Vocabulary:
    """A qualitative representation of scenes (RDQ, section 4), extended with relative motion.

    Attributes:
        actions: Action names, by action index.
        classes: The object classes that rules may name.
        bands: Bins of the gap between the agent's box and an object's, in ``unit``.
        field: Half the width and half the height of the observation field, in ``unit``.
        cones: Number of direction cones. Cone 0 is centred on north, and indices run clockwise.
        horizon: Lookahead for the closest approach, in the time unit of velocities. If it is 0,
            every object is ``still``.
        unit: Name of the unit of length.
        own: The name and the bins of each state variable of the agent, which rule files call a
            measure and its levels. The last bin is unbounded above.
        class_groups: Sets of classes that a rule can refer to by one name, such as ``enemy``.
        action_groups: Likewise for actions.
    """

    actions: tuple[str, ...]
    classes: tuple[str, ...]
    bands: BinEdges
    field: tuple[float, float]
    cones: int = 16
    horizon: float = 1.0
    unit: str = "cell"
    own: tuple[tuple[str, BinEdges], ...] = ()
    class_groups: NameGroups = ()
    action_groups: NameGroups = ()

    def __post_init__(self) -> None:
        if not 0 < len(set(self.actions)) == len(self.actions) <= MAX_ACTIONS:
            raise RuleshieldError(
                f"there must be from 1 to {MAX_ACTIONS} different actions, "
                f"got {len(self.actions)} of which {len(set(self.actions))} differ"
            )
        if not (isinstance(self.cones, int) and 0 < self.cones <= MAX_CONES):
            raise RuleshieldError(f"there must be from 1 to {MAX_CONES} cones, not {self.cones!r}")
        if min(self.field) <= 0 or self.horizon < 0:
            raise RuleshieldError(
                "field must be positive and horizon non-negative, "
                f"got field={self.field}, horizon={self.horizon}"
            )
        for quantity, bin_edges in (("band", self.bands), *self.own):
            _check_bin_edges(quantity, bin_edges)
        for name in chain([self.unit], *self.sorts.values()):
            if not (isinstance(name, str) and name):
                raise RuleshieldError(f"each name must be a non-empty string, got {name!r}")
        self._check_group_members("class", self.class_groups)
        self._check_group_members("action", self.action_groups)

    def _check_group_members(self, sort: str, groups: NameGroups) -> None:
        for _, members in groups:
            for name in members:
                if name not in self.sorts[sort]:
                    raise RuleshieldError(format_unknown_name_error(sort, name, self.sorts[sort]))

    def has_same_relations(self, other: "Vocabulary") -> bool:
        """Return whether ``other`` differs at most in its classes and class groups."""
        return replace(other, classes=self.classes, class_groups=self.class_groups) == self

    def resolve_class(self, name: str) -> str:
        """Return the declared spelling of the class ``name``, or ``name`` if it is undeclared.

        An exact match takes precedence, so classes that are declared as ``d`` and ``D`` differ.
        """
        if declared := self.class_spellings.get(name):
            return declared
        if not (name and isinstance(name, str)):
            return name
        return self.class_spellings.get(normalize_class_name(name), name)

    @cached_property
    def class_spellings(self) -> dict[str, str]:
        """Each declared class, keyed by both its declared and its normalised spelling."""
        by_normalized = {normalize_class_name(name): name for name in reversed(self.classes)}
        return by_normalized | {name: name for name in self.classes}

    @cached_property
    def cone_names(self) -> tuple[str, ...]:
        """Compass points where a cone is centred on one, and ``c1``, ``c2``, ... elsewhere."""
        names = []
        for index in range(self.cones):
            compass_index, remainder = divmod(index * len(COMPASS_POINTS), self.cones)
            names.append(f"c{index}" if remainder else COMPASS_POINTS[compass_index])
        return tuple(names)

    @cached_property
    def edges(self) -> dict[tuple[object, ...], float]:
        """The upper edge of each bin, keyed by (state variable, bin name)."""
        return {
            (variable, bin_name): edge
            for variable, bin_edges in self.own
            for bin_name, edge in bin_edges
        }

    @cached_property
    def sorts(self) -> dict[str, tuple[str, ...]]:
        """The valid names of each sort (argument type), keyed as in error messages."""
        return {
            "action": self.actions,
            "class": self.classes,
            "class group": tuple(dict(self.class_groups)),
            "action group": tuple(dict(self.action_groups)),
            "cone": self.cone_names,
            "band": tuple(name for name, _ in self.bands),
            "motion": MOTIONS,
            "measure": tuple(variable for variable, _ in self.own),
            "level": tuple(name for _, bin_edges in self.own for name, _ in bin_edges),
        }


def _check_bin_edges(quantity: str, bin_edges: BinEdges) -> None:
    edges = [edge for _, edge in bin_edges]
    if not bin_edges or edges != sorted(set(edges)) or len(dict(bin_edges)) < len(bin_edges):
        raise RuleshieldError(
            f"'{quantity}' requires bins with distinct names, each with a larger edge than the "
            f"previous one, got {bin_edges}"
        )
