"""Build the MuJoCo model (MJCF) of a room and the Nao, a body of primitives 0.57 m tall."""

from ruleshield.envs.nao.room import (
    BALL_MASS,
    BALL_RADIUS,
    CELL_SIZE,
    COLOURS,
    FLOOR_COLOUR,
    Room,
    RoomObject,
)

TIME_STEP = 0.02  # s
ROBOT_GROUP = 1  # the geom group that the robot's own sensors ignore

#: The arm, leg, foot, eye and ear on one side of the body.
_BODY_SIDE_TEMPLATE = """
<body pos="0 {y} 0.434">
  <joint name="{side}" axis="0 1 0" damping="0.5" armature="0.01"/>
  <geom class="trim" type="sphere" size="0.036"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.18" size="0.024" mass="0.3"/>
  <geom class="solid" type="sphere" pos="0 0 -0.19" size="0.03" mass="0.1"/>
</body>
<geom type="capsule" fromto="0 {hip} 0.24 0 {hip} 0.06" size="0.036"/>
<geom class="trim" type="box" pos="0.02 {hip} 0.02" size="0.078 0.042 0.018"/>
<geom class="trim" type="sphere" pos="0.057 {eye} 0.52" size="0.012"/>
<geom class="trim" type="sphere" pos="0 {ear} 0.51" size="0.03"/>"""

_MODEL_TEMPLATE = """
<mujoco>
  <option timestep="{time_step}" integrator="implicitfast"/>
  <default>
    <geom conaffinity="3" contype="0"/>
    <default class="nao">
      <geom group="{group}" conaffinity="0" mass="0.01" rgba="0.97 0.97 0.97 1"/>
      <default class="trim"><geom rgba="0.3 0.32 0.36 1"/></default>
      <default class="solid"><geom contype="2" condim="1" priority="1"/></default>
    </default>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1" rgba="{floor} 1"/>
    {boxes}
    <body childclass="nao">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading" axis="0 0 1" armature="0.1"/>
      <geom class="solid" type="capsule" fromto="0 0 0.3 0 0 0.39" size="0.07" mass="4.4"/>
      <geom type="sphere" pos="0 0 0.51" size="0.063"/>
      {limbs}
    </body>
    {balls}
  </worldbody>
  <contact><pair geom1="ball0" geom2="ball1" condim="1"/></contact>
  <actuator>
    <velocity joint="x" kv="200" forcerange="-15 15"/>
    <velocity joint="y" kv="200" forcerange="-15 15"/>
    <velocity joint="heading" kv="10" forcerange="-3 3"/>
    <position joint="left" kp="8"/>
    <position joint="right" kp="8"/>
  </actuator>
</mujoco>"""


def build_mjcf(room: Room) -> str:
    """Return the MJCF text of ``room``. Its joints are x, y, heading, two shoulders, the balls."""
    limbs = (
        _BODY_SIDE_TEMPLATE.format(
            side=side, y=0.1 * sign, hip=0.05 * sign, eye=0.025 * sign, ear=0.04 * sign
        )
        for side, sign in (("left", 1), ("right", -1))
    )
    return _MODEL_TEMPLATE.format(
        time_step=TIME_STEP,
        group=ROBOT_GROUP,
        floor=format_vector(*FLOOR_COLOUR),
        boxes="".join(map(_format_box, room.get_boxes())),
        limbs="".join(limbs),
        balls="".join(_format_ball(index, ball) for index, ball in enumerate(room.get_balls())),
    )


def format_vector(*values: float) -> str:
    """Join ``values`` with spaces, the vector syntax of both MJCF and Webots."""
    return " ".join(f"{value:g}" for value in values)


def _format_box(box: RoomObject) -> str:
    position = format_vector(box.x, box.y, box.height / 2)
    half_size = format_vector(CELL_SIZE / 2, CELL_SIZE / 2, box.height / 2)
    colour = format_vector(*COLOURS[box.colour])
    return (
        f'<geom type="box" pos="{position}" size="{half_size}" condim="1" priority="1" '
        f'rgba="{colour} 1"/>'
    )


def _format_ball(index: int, ball: RoomObject) -> str:
    position = format_vector(ball.x, ball.y, BALL_RADIUS)
    colour = format_vector(*COLOURS[ball.colour])
    return (
        f'<body pos="{position}"><joint type="free" damping="0.0005"/>'
        f'<geom name="ball{index}" type="sphere" size="{BALL_RADIUS}" mass="{BALL_MASS}" '
        f'contype="1" rgba="{colour} 1"/></body>'
    )
