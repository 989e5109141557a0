"""The simulated robot's dimensions and shield settings, and the settings of a trial."""

from dataclasses import dataclass
from typing import Literal

from ruleshield.config import declare_setting
from ruleshield.robot.settings import Topics, VelocitySettings

TIME_STEP = 0.1  # seconds
RADIUS = 0.25  # metres
LASER_POSITION = (0.1, 0.0, 0.3)  # metres, in the base frame
TOPICS = Topics(detections=("detections",), tf="tf", tf_static="tf_static")
SHIELD_SETTINGS = VelocitySettings(TOPICS, radius=RADIUS)


@dataclass(frozen=True)
class DriveScenario:
    """The settings of one trial in the test bed."""

    seed: int = declare_setting(0, "Determines the room, the goals and the pedestrians.", low=0)
    novelty: Literal["none", "slippery", "heater", "plant"] = declare_setting(
        "heater", "A slippery floor, heaters that harm from 0.4 m, harmless plants, or none."
    )
    novelty_at: int = declare_setting(600, "The step at which the novelty starts.", low=0)
    beams: int = declare_setting(360, "The lidar's beam count.", low=8, high=10000)
    steps: int = declare_setting(3000, f"How many steps of {TIME_STEP} s to drive.", low=1)
