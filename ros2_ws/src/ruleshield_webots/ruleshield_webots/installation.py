"""Locate Webots and its motion files. Without this check, the driver prompts for a download."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ruleshield.errors import RuleshieldError

ROBOT_NAME = "NAO"
MOTION_NAMES = ("Forwards", "Backwards", "TurnLeft60", "TurnRight60", "StandUpFromFront")

# A plugin receives no launch parameters, and the driver overwrites WEBOTS_HOME in its process.
MOTIONS_VARIABLE = "RULESHIELD_NAO_MOTIONS"
NAMESPACE_VARIABLE = "RULESHIELD_NAMESPACE"

#: If it is set, the driver starts Webots on the host of this container or virtual machine.
SHARED_FOLDER_VARIABLE = "WEBOTS_SHARED_FOLDER"

_MOTIONS_SUBDIRECTORY = "projects/robots/softbank/nao/motions"
_MUJOCO_HINT = "or use simulator:=mujoco"


def import_driver_utils() -> ModuleType:
    """Return ``webots_ros2_driver.utils``, which defines the required Webots version."""
    try:
        return import_module("webots_ros2_driver.utils")
    except ImportError:
        hint = "install ros-$ROS_DISTRO-webots-ros2-driver"
        raise RuleshieldError(f"webots_ros2_driver is missing: {hint}, {_MUJOCO_HINT}") from None


def find_webots_home() -> Path:
    """Return the directory of a local Webots whose version the driver supports."""
    utils = import_driver_utils()
    required_version = utils.WebotsVersion.minimum()
    hint = f"install Webots {required_version} and set WEBOTS_HOME to its directory, {_MUJOCO_HINT}"
    if (home := utils.get_webots_home()) is None:
        raise RuleshieldError(
            f"Webots {required_version}, which webots_ros2_driver requires, was not found: {hint}"
        )
    # The driver checks the version in its default directories, but not that in WEBOTS_HOME.
    installed_version = utils.WebotsVersion.from_path(home)
    if installed_version is not None and installed_version < required_version:
        raise RuleshieldError(
            f"{home} has Webots {installed_version}, but webots_ros2_driver requires "
            f"{required_version}: {hint}"
        )
    return Path(home)


def check_installation() -> Path:
    """Check that Webots can start, locally or on the host, and return the motions directory."""
    shared_folder = os.environ.get(SHARED_FOLDER_VARIABLE)
    if shared_folder is None:
        find_webots_home()
    else:
        import_driver_utils()
        host_directory, _, local_directory = shared_folder.partition(":")
        if not (host_directory and local_directory and Path(local_directory).is_dir()):
            raise RuleshieldError(
                f"{SHARED_FOLDER_VARIABLE} must be HOST_DIRECTORY:LOCAL_DIRECTORY with an existing "
                f"LOCAL_DIRECTORY, got '{shared_folder}'"
            )
    directory = find_motions_directory()
    if shared_folder and directory.resolve().is_relative_to(Path(local_directory).resolve()):
        raise RuleshieldError(
            f"{directory} is inside {SHARED_FOLDER_VARIABLE}, which webots_ros2_driver empties at "
            f"shutdown: move the motion files, and set {MOTIONS_VARIABLE} to their new directory"
        )
    return directory


def find_motions_directory(override: str = "") -> Path:
    """Return the Nao's motions directory: ``override``, else MOTIONS_VARIABLE, else Webots'."""
    override = override or os.environ.get(MOTIONS_VARIABLE, "")
    directory = Path(override) if override else _find_installed_motions()
    for name in MOTION_NAMES:
        if not (directory / f"{name}.motion").is_file():
            raise make_missing_motion_error(directory, name)
    return directory


def make_missing_motion_error(directory: Path, name: str) -> RuleshieldError:
    return RuleshieldError(
        f"{directory / name}.motion is missing or unreadable. It comes with Webots, in "
        f"{_MOTIONS_SUBDIRECTORY}: set {MOTIONS_VARIABLE} to that directory"
    )


def _find_installed_motions() -> Path:
    try:
        return find_webots_home() / _MOTIONS_SUBDIRECTORY
    except RuleshieldError:
        if SHARED_FOLDER_VARIABLE not in os.environ:
            raise
    raise RuleshieldError(
        f"Webots runs on the host, but the plugin reads the Nao's motion files locally: copy "
        f"{_MOTIONS_SUBDIRECTORY} from the host's Webots to a directory outside "
        f"{SHARED_FOLDER_VARIABLE} and set {MOTIONS_VARIABLE} to it, {_MUJOCO_HINT}"
    )
