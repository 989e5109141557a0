"""The outcome of contact with each object class, and the axioms that follow from it."""

from dataclasses import dataclass, field

from ruleshield.agents.ltn.formulas import AVOID, GOTO
from ruleshield.agents.ltn.grid import Grid
from ruleshield.scene.objects import Scene
from ruleshield.scene.percept import Outcome

_NEUTRAL = ""
_MIN_CONTACT_DISTANCE = 0.5  # per axis, in the domain's unit; applies to objects without extent


@dataclass
class ContactOutcomes:
    """The outcome of each class that the agent has touched since the rewards last changed.

    Attributes:
        labels: By class, ``GOTO`` for a positive reward, ``AVOID`` for a negative reward or a
            failure, and "" for neither.
    """

    labels: dict[str, str] = field(default_factory=dict)

    def record_contact(self, class_name: str, outcome: Outcome, allow_unsafe_retry: bool) -> bool:
        """Label ``class_name`` by ``outcome``, and return whether its label has changed.

        A change removes the labels of all other classes. Unless ``allow_unsafe_retry`` is set,
        an ``AVOID`` label is never removed or changed.
        """
        label = _classify_outcome(outcome)
        permanent = {}
        if not allow_unsafe_retry:
            permanent = {name: old for name, old in self.labels.items() if old == AVOID}
        has_changed = class_name not in permanent and self.labels.get(class_name, label) != label
        retained = permanent if has_changed else self.labels
        self.labels = {**retained, class_name: label, **permanent}
        return has_changed

    def clear_avoid_labels(self) -> None:
        """Remove the ``AVOID`` labels, so that the agent explores those classes again."""
        self.labels = {name: label for name, label in self.labels.items() if label != AVOID}

    def find_unlabelled_classes(self, grid: Grid) -> list[int]:
        """Return the indices in ``grid.classes`` of the classes without a label."""
        return [index for index, name in enumerate(grid.classes) if name not in self.labels]

    def format_axioms(self, grid: Grid) -> str:
        """Return an axiom file that defines ``goto`` and ``avoid`` by the classes of ``grid``."""
        predicates = dict(zip(grid.classes, grid.types, strict=False))
        lines = []
        for head in (GOTO, AVOID):
            atoms = sorted(
                f"{predicate}(x)"
                for class_name, predicate in predicates.items()
                if self.labels.get(class_name) == head
            )
            if atoms:
                lines.append(f"forall x: {' or '.join(atoms)} <-> {head}(x)\n")
            else:
                lines.append(f"forall x: not {head}(x)\n")
        return "".join(lines)


def find_touched_class(before: Scene, after: Scene) -> str | None:
    """Return the class of the objects in ``before`` that the agent overlaps in ``after``.

    The result is None unless there is exactly one such class. Both scenes must have the axes of
    the world frame, which do not rotate with the agent.
    """
    dx, dy = after.x - before.x, after.y - before.y
    class_names = set()
    for obj in before.objects:
        x_range = max(obj.half_width + before.half_width, _MIN_CONTACT_DISTANCE)
        if abs(obj.x + obj.vx - dx) < x_range:
            y_range = max(obj.half_height + before.half_height, _MIN_CONTACT_DISTANCE)
            if abs(obj.y + obj.vy - dy) < y_range:
                class_names.add(obj.kind)
    return class_names.pop() if len(class_names) == 1 else None


def _classify_outcome(outcome: Outcome) -> str:
    if outcome.failed or outcome.reward < 0:
        return AVOID
    return GOTO if outcome.reward else _NEUTRAL
