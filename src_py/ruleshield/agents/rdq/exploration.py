"""Directed exploration and action repeat. The dataclasses' field names are checkpoint keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ruleshield.scene.objects import Scene

GridCell = tuple[int, int]

MIN_VISITS_FOR_BLOCKED_ACTION = 6
TERMINAL_DISTANCE_PENALTY = 20  # steps

_ALL_ACTIONS_MASK = -1


def get_grid_cell(scene: Scene) -> GridCell:
    """Return the agent's position in ``scene``, rounded to the domain's unit of length."""
    return round(scene.x), round(scene.y)


@dataclass
class ActionRepeatState:
    """The exploration state of one episode.

    Attributes:
        action: The latest exploratory action.
        remaining_steps: The steps for which ``action`` repeats, including the current one.
        best_return: The maximum of the episode's cumulative reward.
        idle_steps: The steps since ``best_return`` increased.
    """

    action: int = 0
    remaining_steps: int = 0
    best_return: float = 0.0
    idle_steps: int = 0

    def record_return(self, episode_return: float) -> None:
        """Update the counters with ``episode_return``, the cumulative reward after a step."""
        self.idle_steps = 0 if episode_return > self.best_return else self.idle_steps + 1
        self.best_return = max(self.best_return, episode_return)


@dataclass
class FrontierExplorer:
    """Estimates the distance to the nearest untried cell-action pair, as LRTA* does (Korf, 1990).

    Attributes:
        action_count: The number of actions.
        distances: For each cell and action, the estimate in steps. An untried pair has 0.
        forbidden_history: For each cell, its visit count and the mask of the actions that were
            forbidden on every visit.
    """

    action_count: int
    distances: dict[GridCell, list[int]] = field(default_factory=dict)
    forbidden_history: dict[GridCell, tuple[int, int]] = field(default_factory=dict)

    def get_frontier_actions(self, cell: GridCell, allowed: Sequence[int]) -> list[int]:
        """Return the ``allowed`` actions that have the minimum distance in ``cell``."""
        distances = self._get_distances(cell)
        min_distance = min([distances[action] for action in allowed])
        return [action for action in allowed if distances[action] == min_distance]

    def get_always_forbidden_actions(self, cell: GridCell) -> list[int]:
        """Return the actions forbidden on every visit to ``cell``; none if it had few visits."""
        visit_count, mask = self.forbidden_history.get(cell, (0, 0))
        if visit_count < MIN_VISITS_FOR_BLOCKED_ACTION:
            return []
        return [action for action in range(self.action_count) if mask >> action & 1]

    def record_visit(self, cell: GridCell, forbidden_mask: int) -> None:
        """Count a visit to ``cell`` on which the actions in ``forbidden_mask`` were forbidden."""
        visit_count, mask = self.forbidden_history.get(cell, (0, _ALL_ACTIONS_MASK))
        self.forbidden_history[cell] = visit_count + 1, mask & forbidden_mask

    def record_transition(
        self, cell: GridCell, action: int, next_cell: GridCell, next_actions: Sequence[int]
    ) -> None:
        """Update the distance of ``action`` in ``cell``.

        Args:
            cell: The cell before the step.
            action: The action that was taken.
            next_cell: The cell after the step.
            next_actions: The actions allowed after the step. Empty if the episode terminated.
        """
        distances = self._get_distances(cell)
        next_distances = self._get_distances(next_cell)
        if next_actions:
            distances[action] = 1 + min([next_distances[choice] for choice in next_actions])
        else:
            distances[action] += TERMINAL_DISTANCE_PENALTY

    def _get_distances(self, cell: GridCell) -> list[int]:
        return self.distances.get(cell) or self.distances.setdefault(cell, [0] * self.action_count)
