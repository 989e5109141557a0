"""A strict fake of the Webots R2025a controller API, including its documented pitfalls.

It has only methods of the real API, and parses its room from the world file. The robot is a rigid
MuJoCo body that moves by each motion's measured displacement, so the gait is not tested.
"""

import math
import re
from pathlib import Path

import mujoco
import numpy as np

from ruleshield.envs.nao import room as rooms
from ruleshield.envs.nao.simulator import SimulatedNao

TIME_STEP_MS = 20
#: For one playback: duration (ms), forward displacement (m) and counterclockwise rotation (°).
MOTIONS = {
    "Forwards": (2600, 0.11, 2.0),
    "Backwards": (2600, -0.115, 0.0),
    "TurnLeft60": (4520, 0.0, 59.0),
    "TurnRight60": (4520, 0.0, -60.0),
    "StandUpFromFront": (3700, 0.0, 0.0),
}
#: Radians.
JOINT_LIMITS = {
    **{"HeadYaw": (-2.08, 2.08), "HeadPitch": (-0.67, 0.51)},
    **{"LShoulderRoll": (-0.31, 1.32), "RShoulderRoll": (-1.32, 0.31)},
    **{"LElbowRoll": (-1.54, 0.0), "RElbowRoll": (0.0, 1.54)},
    **{f"{side}ElbowYaw": (-2.08, 2.08) for side in "LR"},
    **{"LHipRoll": (-0.37, 0.79), "RHipRoll": (-0.73, 0.44)},
    **{"LAnkleRoll": (-0.39, 0.76), "RAnkleRoll": (-0.76, 0.39)},
    **{f"{side}ShoulderPitch": (-2.08, 2.08) for side in "LR"},
    **{f"{side}HipYawPitch": (-1.14, 0.74) for side in "LR"},
    **{f"{side}HipPitch": (-1.77, 0.48) for side in "LR"},
    **{f"{side}KneePitch": (-0.09, 2.11) for side in "LR"},
    **{f"{side}AnklePitch": (-1.18, 0.92) for side in "LR"},
}
#: Unlike the other walks, Backwards leaves the arms at these angles.
BENT_ARMS = {"LShoulderRoll": 0.349, "LElbowYaw": -1.396, "LElbowRoll": -1.396}

_SOLID_PATTERN = re.compile(
    r'translation (\S+) (\S+) (\S+) name "(box|ball) \d+".*?baseColor (\S+ \S+ \S+)', re.DOTALL
)


class ParsedRoom:
    """The boxes and balls of a world file, with the interface of ``Room``."""

    def __init__(self, text):
        colours = {" ".join(map(str, rgb)): name for name, rgb in rooms.COLOURS.items()}
        self._objects = {"box": [], "ball": []}
        for x, y, z, kind, rgb in _SOLID_PATTERN.findall(text):
            self._objects[kind].append(
                rooms.RoomObject(colours[rgb], float(x), float(y), 2 * float(z))
            )

    def get_boxes(self):
        return self._objects["box"]

    def get_balls(self):
        return self._objects["ball"]


class Sensor:
    """A sensor that returns NaN until one sampling period after ``enable``."""

    def __init__(self, world, read):
        self._world, self._read, self._ready_time = world, read, math.inf

    def enable(self, period):
        assert type(period) is int and period > 0
        self._ready_time = self._world.time + period

    def disable(self):
        self._ready_time = math.inf

    def getValue(self):
        return self._read() if self._world.time >= self._ready_time else math.nan


class Camera(Sensor):
    def getWidth(self):
        return int(self._world.read_field("cameraWidth"))

    def getHeight(self):
        return int(self._world.read_field("cameraHeight"))

    def getImage(self):
        if self._world.time < self._ready_time or self._world.camera_is_broken:
            raise ValueError("NULL pointer access")
        rgb = self._world.nao.read_sensors()["camera"]
        return np.dstack([rgb[..., ::-1], np.full(rgb.shape[:2], 255, np.uint8)]).tobytes()


class Motor:
    def __init__(self, name):
        self._limits, self._angle = JOINT_LIMITS[name], 0.0

    def setPosition(self, angle):
        assert self._limits[0] <= angle <= self._limits[1]
        self._angle = angle


class Motion:
    """A missing file is valid, never over, and has duration -1. ``play`` rewinds only if over."""

    def __init__(self, filename):
        self._name = Path(filename).stem
        is_valid = Path(filename).is_file() and Path(filename).read_text().startswith("#WEBOTS")
        self._duration, self._time = MOTIONS[self._name][0] if is_valid else -1, 0

    def isValid(self):
        return True

    def getDuration(self):
        return self._duration

    def isOver(self):
        return 0 < self._duration <= self._time

    def setTime(self, time):
        self._time = time

    def play(self):
        assert FakeWebots.current.playing in (None, self), "another motion is playing"
        FakeWebots.current.playing, self._time = self, 0 if self.isOver() else self._time

    def stop(self):
        if FakeWebots.current.playing is self:
            FakeWebots.current.playing = None


class Field:
    def __init__(self, **setters):
        vars(self).update(setters)


class Node:
    """A scene node, backed by slices of MuJoCo's ``qpos`` and ``qvel``."""

    def __init__(self, world, qpos_slice, qvel_slice):
        self._world, self._qpos_slice, self._qvel_slice, self._saved_states = (
            world,
            qpos_slice,
            qvel_slice,
            {},
        )

    def saveState(self, name):
        self._saved_states[name] = self._world.data.qpos[self._qpos_slice].copy()

    def loadState(self, name):
        assert self in self._world.nodes.values(), "the node has been removed"
        self._world.data.qpos[self._qpos_slice] = self._saved_states[name]
        self.resetPhysics()

    def resetPhysics(self):
        self._world.data.qvel[self._qvel_slice] = 0.0

    def getPosition(self):
        return [*self._world.data.qpos[self._qpos_slice][:2].tolist(), 0.3]

    def getVelocity(self):
        return self._world.data.qvel[self._qvel_slice].tolist()


class NaoNode(Node):
    def loadState(self, name):
        super().loadState(name)
        self._world.pitch = 0.0

    def getOrientation(self):
        yaw, pitch = self._world.data.qpos[2], self._world.pitch
        cos_yaw, sin_yaw = math.cos(yaw), math.sin(yaw)
        cos_pitch, sin_pitch = math.cos(pitch), math.sin(pitch)
        return [
            *(cos_yaw * cos_pitch, -sin_yaw, cos_yaw * sin_pitch),
            *(sin_yaw * cos_pitch, cos_yaw, sin_yaw * sin_pitch),
            *(-sin_pitch, 0.0, cos_pitch),
        ]

    def getField(self, name):
        def set_translation(value):
            assert type(value) is list and len(value) == 3
            self._world.data.qpos[:2] = value[:2]

        def set_rotation(value):
            assert type(value) is list and value[:3] == [0, 0, 1]
            self._world.data.qpos[2] = value[3]

        fields = {
            "translation": Field(setSFVec3f=set_translation),
            "rotation": Field(setSFRotation=set_rotation),
        }
        return fields.get(name)


class Supervisor:
    def __init__(self, world):
        self._world = world

    def getSupervisor(self):
        return self._world.read_field("supervisor") == "TRUE"

    def getBasicTimeStep(self):
        return float(self._world.read_field("basicTimeStep"))

    def getDevice(self, name):
        return self._world.devices.get(name)

    def getSelf(self):
        return self._world.nodes[None]

    def getFromDef(self, name):
        return self._world.nodes.get(name)

    def getRoot(self):
        children = Field(importMFNodeFromString=lambda position, text: self._world.load_room(text))
        return Field(getField={"children": children}.get)

    def simulationQuit(self, status):
        self._world.status = status


class FakeWebots:
    """The simulator for the world file ``text``. A plugin receives only ``robot``."""

    current = None

    def __init__(self, text):
        FakeWebots.current, self._text = self, text
        self.time = 0  # milliseconds
        self.pitch = 0.0  # radians; nonzero after a fall
        self.playing = None
        self.status = None  # the argument of simulationQuit
        self.camera_is_broken = False
        self.data = None
        self.robot = Supervisor(self)
        self.nodes = {None: NaoNode(self, slice(0, 3), slice(0, 3))}
        self.load_room(text)
        self.devices = {name: Motor(name) for name in JOINT_LIMITS}
        for name, motor in list(self.devices.items()):
            self.devices[f"{name}S"] = Sensor(self, lambda motor=motor: motor._angle)
        for index, side in enumerate(("Left", "Right")):
            self.devices[f"Sonar/{side}"] = Sensor(self, lambda i=index: self.nao._read_sonars()[i])
        self.devices["CameraTop"] = Camera(self, None)
        self.devices["CameraBottom"] = Camera(self, None)
        for name in re.findall(r'DistanceSensor \{[^}]*name "(\w+)"', text):
            self.devices[name] = Sensor(self, self._read_front_sensor)

    def read_field(self, name):
        return re.search(rf"\b{name} (\S+)", self._text)[1]

    def load_room(self, text):
        assert "ROOM" not in self.nodes, "the previous room was not removed"
        pose = np.zeros(3) if self.data is None else self.data.qpos[:3].copy()
        self.nao = SimulatedNao(ParsedRoom(text))
        self.nao.reset(np.random.default_rng(0))
        self.data = self.nao._data
        self.data.qpos[:3] = pose
        self.nodes[re.search(r"DEF (\w+) Group", text)[1]] = Field(remove=self._remove_room)
        for index, name in enumerate(re.findall(r"DEF (\w+) Solid", text)):
            # The robot has 5 joints; each ball's free joint has 7 positions and 6 velocities.
            qpos_slice = slice(5 + 7 * index, 12 + 7 * index)
            qvel_slice = slice(5 + 6 * index, 11 + 6 * index)
            self.nodes[name] = Node(self, qpos_slice, qvel_slice)

    def step(self):
        self.time += TIME_STEP_MS
        self.data.ctrl[:3] = 0.0
        if motion := self.playing:
            duration, metres, degrees = MOTIONS[motion._name]
            heading = self.data.qpos[2]
            displacement = (
                metres * math.cos(heading),
                metres * math.sin(heading),
                math.radians(degrees),
            )
            self.data.ctrl[:3] = np.multiply(displacement, 1000 / duration * (not self.pitch))
            for name, angle in BENT_ARMS.items() if motion._name == "Backwards" else ():
                self.devices[name].setPosition(angle)
                self.devices[f"R{name[1:]}"].setPosition(-angle)
            motion._time += TIME_STEP_MS
            if motion.isOver():
                self.playing = None
                if motion._name == "StandUpFromFront" and self.pitch > 0:
                    self.pitch = 0.0
        self.data.ctrl[3:] = [
            self.devices[f"{side}ShoulderPitch"]._angle - math.pi / 2 for side in "LR"
        ]
        mujoco.mj_step(self.nao._model, self.data)

    def _remove_room(self):
        self.nodes = {None: self.nodes[None]}

    def _read_front_sensor(self):
        origin, ray = self.nao._transform_to_world(np.array([0.0477, 0.0, 0.354]), np.eye(3)[:1])
        geoms, distances, _ = self.nao._cast_rays(
            origin, ray, np.array([1, 0, 0, 0, 0, 0], np.uint8)
        )
        return min(distances[0], 2.55) if geoms[0] >= 0 else 2.55
