"""Format a room as VRML. ``python -m ruleshield_webots.world`` prints webots_worlds/nao.wbt."""

from textwrap import indent

from ruleshield.envs.nao import sensors
from ruleshield.envs.nao.mjcf import format_vector
from ruleshield.envs.nao.room import (
    BALL_MASS,
    BALL_RADIUS,
    CELL_SIZE,
    COLOURS,
    FLOOR_COLOUR,
    PAPER_ROOM,
    SKY_COLOUR,
    Room,
    RoomObject,
)
from ruleshield_webots.installation import ROBOT_NAME

ROOM_NAME = "ROOM"  # the DEF name of the group of boxes and balls
FRONT_SENSOR_NAME = "ranger"
STANDING_HEIGHT = 0.334  # metres

_PROJECTS_URL = "https://raw.githubusercontent.com/cyberbotics/webots/R2025a/projects"

# The sonars point outwards and miss a ball straight ahead, so a front sensor is added.
_WORLD_TEMPLATE = """\
#VRML_SIM R2025a utf8
# Written by: python -m ruleshield_webots.world

EXTERNPROTO "{projects}/robots/softbank/nao/protos/Nao.proto"

WorldInfo {{
  title "The Nao's room"
  basicTimeStep 20
  contactProperties [
    ContactProperties {{
      material1 "NAO foot material"
      coulombFriction [ 7 ]
      bounce 0.3
      bounceVelocity 0.003
    }}
    ContactProperties {{ material1 "ball" material2 "ball" coulombFriction [ 0 ] bounce 0 }}
    ContactProperties {{ material1 "ball" material2 "box" coulombFriction [ 0 ] bounce 0 }}
  ]
}}
Viewpoint {{ position -3.5 -1 7 orientation 0 1 0 1 }}
Background {{ skyColor [ {sky} ] }}
DirectionalLight {{ direction -0.5 -0.5 -0.7 intensity 1.5 ambientIntensity 1 }}
DirectionalLight {{ direction 0.5 0.5 -0.7 intensity 1.5 }}
{floor}
{room}
Nao {{
  translation 0 0 {standing_height}
  name "{name}"
  version "V5 (grey)"
  controller "<extern>"
  supervisor TRUE
  cameraWidth {camera_width}
  cameraHeight {camera_height}
  bodySlot [
    DistanceSensor {{
      translation {sensor_x} 0 0.02
      name "{front_sensor}"
      lookupTable [ 0 0 0, {max_range} {max_range} 0 ]
    }}
  ]
}}
"""


def format_world(room: Room = PAPER_ROOM) -> str:
    """Return a world file with ``room``. The Nao starts at the origin, facing along x."""
    return _WORLD_TEMPLATE.format(
        projects=_PROJECTS_URL,
        sky=format_vector(*SKY_COLOUR),
        floor=_format_solid(
            "floor", (0, 0, -0.05), FLOOR_COLOUR, "Box { size 20 20 0.1 }", "default"
        ),
        room=format_room(room),
        standing_height=STANDING_HEIGHT,
        name=ROBOT_NAME,
        camera_width=sensors.IMAGE_WIDTH,
        camera_height=sensors.IMAGE_HEIGHT,
        sensor_x=sensors.SONAR_FORWARD_OFFSET,
        front_sensor=FRONT_SENSOR_NAME,
        max_range=sensors.SONAR_MAX_RANGE,
    )


def format_room(room: Room) -> str:
    """Return the boxes and balls of ``room`` as one node, which a supervisor can replace."""
    boxes = [_format_box(index, box) for index, box in enumerate(room.get_boxes())]
    balls = [_format_ball(index, ball) for index, ball in enumerate(room.get_balls())]
    children = indent("\n".join(boxes + balls), "    ")
    return f"DEF {ROOM_NAME} Group {{\n  children [\n{children}\n  ]\n}}"


def format_ball_name(index: int) -> str:
    return f"BALL_{index}"


def _format_box(index: int, box: RoomObject) -> str:
    geometry = f"Box {{ size {format_vector(CELL_SIZE, CELL_SIZE, box.height)} }}"
    position = box.x, box.y, box.height / 2
    return _format_solid(f"box {index}", position, COLOURS[box.colour], geometry, "box")


def _format_ball(index: int, ball: RoomObject) -> str:
    geometry = f"Sphere {{ radius {BALL_RADIUS} subdivision 3 }}"
    damping = "Damping { linear 0.01 angular 0.01 }"
    physics = f"\n  physics Physics {{ density -1 mass {BALL_MASS} damping {damping} }}"
    position = ball.x, ball.y, BALL_RADIUS
    solid = _format_solid(
        f"ball {index}", position, COLOURS[ball.colour], geometry, "ball", physics
    )
    return f"DEF {format_ball_name(index)} {solid}"


def _format_solid(
    name: str,
    position: tuple[float, ...],
    colour: tuple[float, ...],
    geometry: str,
    material: str,
    extra_fields: str = "",
) -> str:
    appearance = f"PBRAppearance {{ baseColor {format_vector(*colour)} roughness 1 metalness 0 }}"
    translation = format_vector(*position)
    return (
        f'Solid {{\n  translation {translation} name "{name}" contactMaterial "{material}"\n'
        f"  children [ Shape {{ appearance {appearance} geometry {geometry} }} ]\n"
        f"  boundingObject {geometry}{extra_fields}\n}}"
    )


if __name__ == "__main__":
    print(format_world(), end="")
