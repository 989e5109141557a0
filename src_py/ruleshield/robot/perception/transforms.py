"""Poses, and the tf tree. Only the latest transform is kept, so a lookup never blocks."""

import cmath
import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ruleshield.names import normalize_frame_id
from ruleshield.robot.events import SECOND, Link, Placement, Transforms

_MIN_QUATERNION_NORM, _MAX_QUATERNION_NORM = 0.5, 2.0


class PlanarPose(NamedTuple):
    """The base in a fixed frame: a complex ``position`` in metres, and a unit ``heading``."""

    position: complex
    heading: complex

    @classmethod
    def from_placement(cls, placement: Placement | np.ndarray) -> "PlanarPose":
        """Project a ``Placement``, or a transform of shape ``(4, 4)``, onto the xy plane."""
        if isinstance(placement, Placement):
            (position_x, position_y, _), (x, y, z, w) = placement
            x_axis = complex(w * w + x * x - y * y - z * z, 2 * (x * y + z * w))
        else:
            position_x, position_y = placement[:2, 3]
            x_axis = complex(*placement[:2, 0])
        return cls(complex(position_x, position_y), cmath.rect(1, cmath.phase(x_axis)))


def transform_points(
    points: np.ndarray, old_pose: PlanarPose | None, new_pose: PlanarPose | None
) -> np.ndarray:
    """Move static complex ``points`` from the base frame at ``old_pose`` to that at ``new_pose``.

    They are unchanged if either pose is None.
    """
    if old_pose is None or new_pose is None or old_pose == new_pose:
        return points
    rotation = old_pose.heading / new_pose.heading
    translation = (old_pose.position - new_pose.position) / new_pose.heading
    return points * rotation + translation


def is_valid_placement(placement: Placement) -> bool:
    """Return whether ``placement`` is finite, and has a quaternion that can be normalised."""
    if not math.isfinite(sum(placement.position)):
        return False
    return _MIN_QUATERNION_NORM < math.hypot(*placement.orientation) < _MAX_QUATERNION_NORM


@lru_cache(maxsize=256)
def placement_to_matrix(placement: Placement) -> np.ndarray:
    """Return the transform, of shape ``(4, 4)``, of a valid ``placement``."""
    norm = math.hypot(*placement.orientation)
    x, y, z, w = (component / norm for component in placement.orientation)
    position_x, position_y, position_z = placement.position
    return np.array(
        [
            (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), position_x),
            (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), position_y),
            (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), position_z),
            (0.0, 0.0, 0.0, 1.0),
        ]
    )


def compose_transforms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``left @ right``, without starting the threads and buffers of BLAS."""
    return np.asarray(np.einsum("ij,jk->ik", left, right))


class TransformBuffer:
    """The latest link from each frame to its parent.

    Args:
        timeout: Seconds after which a link that is not static expires.
        warn: Is called with a key and a message when a link is invalid or is redefined.
    """

    def __init__(self, timeout: float, warn: Callable[[str, str], None]) -> None:
        self._timeout = timeout * SECOND
        self._warn = warn
        #: By child frame: the link, and whether it is static.
        self._links: dict[str, tuple[Link, bool]] = {}

    def add_transforms(self, transforms: Transforms) -> None:
        """Store the links of ``transforms``. An invalid one disconnects its child frame."""
        for link in map(_normalize_link, transforms.links):
            previous, was_static = self._links.pop(link.child, (link, False))
            if not is_valid_placement(link.placement):
                self._warn_about_link("invalid", link, "is not finite, or has no valid quaternion")
                continue
            if transforms.static and was_static and previous._replace(stamp=link.stamp) != link:
                problem = "was sent again with other values; the latest is used"
                self._warn_about_link("static", link, problem)
            self._links[link.child] = link, transforms.static

    def lookup_transform(self, target: str, source: str, stamp: int) -> np.ndarray | None:
        """Return the ``(4, 4)`` transform from ``source`` to ``target`` at ``stamp``, if known."""
        source_chains = self._get_ancestor_chains(normalize_frame_id(source), stamp)
        target_chains = self._get_ancestor_chains(normalize_frame_id(target), stamp)
        for ancestor, source_chain in source_chains.items():
            if ancestor in target_chains:
                return _compose_chains(target_chains[ancestor], source_chain)
        return None

    def _warn_about_link(self, category: str, link: Link, problem: str) -> None:
        message = f"the transform from '{link.parent}' to '{link.child}' {problem}"
        self._warn(f"{category} {link.child}", message)

    def _get_ancestor_chains(self, frame: str, stamp: int) -> dict[str, tuple[Placement, ...]]:
        """Return the placements from each ancestor down to ``frame``, nearest ancestor first."""
        chains: dict[str, tuple[Placement, ...]] = {frame: ()}
        while frame in self._links:
            link, is_static = self._links[frame]
            has_expired = not is_static and abs(stamp - link.stamp) > self._timeout
            if has_expired or link.parent in chains:
                break
            chains[link.parent] = (link.placement, *chains[frame])
            frame = link.parent
        return chains


def _normalize_link(link: Link) -> Link:
    frames = normalize_frame_id(link.parent), normalize_frame_id(link.child)
    return link if frames == link[:2] else Link(*frames, link.stamp, link.placement)


@lru_cache(maxsize=64)
def _compose_chains(
    target_chain: tuple[Placement, ...], source_chain: tuple[Placement, ...]
) -> np.ndarray:
    """Return the transform between the ends of two chains that start at the same frame."""
    matrix = np.eye(4)
    for placement in target_chain:
        matrix = compose_transforms(_invert_transform(placement_to_matrix(placement)), matrix)
    for placement in source_chain:
        matrix = compose_transforms(matrix, placement_to_matrix(placement))
    return matrix


def _invert_transform(matrix: np.ndarray) -> np.ndarray:
    inverse = np.eye(4)
    inverse[:3, :3] = matrix[:3, :3].T
    inverse[:3, 3:] = -compose_transforms(inverse[:3, :3], matrix[:3, 3:])
    return inverse
