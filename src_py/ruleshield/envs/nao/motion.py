"""Walking and turning parameters that the MuJoCo and Webots controllers share."""

import math

SONAR_STOP_RANGE = 0.31  # m; the sonar range at which a walk ends
STEERING_LOOKAHEAD = 0.8  # m; the lookahead distance for steering back to a walk's reference line


def rotate_heading(heading: float, quarter_turns: int) -> float:
    """Snap ``heading`` to the nearest wall direction, and rotate it anticlockwise.

    Args:
        heading: The current heading, in radians.
        quarter_turns: The number of 90° turns. Negative values turn clockwise.

    Returns:
        The target heading in radians. It is not wrapped to one revolution.
    """
    return (round(heading / (math.pi / 2)) + quarter_turns) * math.pi / 2
