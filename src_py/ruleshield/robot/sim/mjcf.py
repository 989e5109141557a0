"""The MuJoCo model of the test bed."""

from ruleshield.robot.sim.pedestrian import PEDESTRIAN_RADIUS
from ruleshield.robot.sim.room import NOVEL_OBJECT_RADIUS, RoomLayout
from ruleshield.robot.sim.scenario import RADIUS

MASS = 20.0  # kg
INERTIA = 0.6  # kg m²


def build_model_xml(room: RoomLayout, pedestrian_count: int, timestep: float) -> str:
    """Return the MJCF of ``room``, with a planar round base and ``timestep`` in seconds.

    The mocap bodies are the pedestrians, whose geoms are ``person0`` and so on, and then the novel
    objects. Only the robot is in geom group 1, so that the lidar can exclude it.
    """
    blocks = "".join(
        f'<geom type="box" pos="{centre.real} {centre.imag} 0.5" euler="0 0 {yaw}"'
        f' size="{half_size.real} {half_size.imag} 0.5"/>'
        for _, centre, half_size, yaw in room.blocks
    )
    radii = {f"person{index}": PEDESTRIAN_RADIUS for index in range(pedestrian_count)}
    radii |= {f"novel{index}": NOVEL_OBJECT_RADIUS for index in range(len(room.novel_positions))}
    mocap_bodies = "".join(
        f'<body mocap="true" pos="0 0 0.5"><geom name="{name}" type="capsule" size="{radius} 0.5"/>'
        "</body>"
        for name, radius in radii.items()
    )
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{timestep}" gravity="0 0 0"/>
      <default><geom contype="0" conaffinity="1" solref="0.04 1"/></default>
      <worldbody>
        {blocks}{mocap_bodies}
        <body pos="0 0 0.3">
          <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>
          <joint type="hinge" axis="0 0 1"/>
          <inertial pos="0 0 0" mass="{MASS}" diaginertia="{INERTIA} {INERTIA} {INERTIA}"/>
          <geom type="sphere" size="{RADIUS}" contype="1" conaffinity="0" group="1"/>
        </body>
      </worldbody>
    </mujoco>"""
