"""The objects around an agent. x points east (right) and y north (up), in the domain's units."""

from typing import NamedTuple


class Object(NamedTuple):
    """A detected object, as an axis-aligned box.

    Attributes:
        kind: Its class name.
        x, y: Its centre, relative to the agent's centre.
        half_width, half_height: Half its extent along x and y.
        vx, vy: Its velocity relative to the agent, assuming that the agent takes no action.
    """

    kind: str
    x: float
    y: float
    half_width: float = 0.0
    half_height: float = 0.0
    vx: float = 0.0
    vy: float = 0.0


class Scene(NamedTuple):
    """A detector's output for one observation.

    Attributes:
        objects: The objects around the agent.
        x, y: The agent's position in the world frame.
        half_width, half_height: Half the agent's extent along x and y.
        own: The agent's state, such as its speed: one value per measure of the vocabulary.
        helpless: Whether the detector predicts that no action can now avoid a failure.
    """

    objects: tuple[Object, ...]
    x: float = 0.0
    y: float = 0.0
    half_width: float = 0.0
    half_height: float = 0.0
    own: tuple[float, ...] = ()
    helpless: bool = False
