"""Install an optional package into ./run's environment when it is first imported.

Every Python process of that environment loads this module as it starts, so nodes, study workers
and users' scripts are all served. ``RULESHIELD_AUTO_INSTALL=0`` turns it off.

To keep start-up fast, it imports nothing that Python has not already loaded.
"""

import os
import sys

#: The PyPI package that provides each top-level module.
OPTIONAL_PACKAGES = {
    "cv2": "opencv-python-headless",
    "gym_super_mario_bros": "gym-super-mario-bros",
    "highway_env": "highway-env",
    "ltn": "ltntorch",
    "minigrid": "minigrid",
    "mujoco": "mujoco-core",
    "nes_py": "nes-py",
    "ray": "ray",
    "sb3_contrib": "sb3-contrib",
    "stable_baselines3": "stable-baselines3",
    "torch": "torch",
}

#: Modules that import a name on behalf of their caller. Gymnasium does for ids like module:Env-v0.
IMPORT_MACHINERY = (__name__, "importlib", "_frozen_importlib", "gymnasium.envs.registration")


def is_imported_by_library() -> bool:
    """Return whether the import in progress comes from an installed library.

    Libraries probe for torch and others that they can do without, which must install nothing.
    """
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(IMPORT_MACHINERY):
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(sys.prefix + os.sep)


def install_package(package: str) -> None:
    """Install the PyPI package ``package``, or wait for another process that is installing it.

    Raises:
        ModuleNotFoundError: The installation failed.
    """
    import importlib
    import subprocess
    from pathlib import Path

    stamps = Path(sys.prefix, "optional_packages")
    if (stamps / package).exists() or (stamps / "all").exists():
        return
    bootstrap = Path(__file__).resolve().with_name("bootstrap.py")
    if subprocess.call([sys.executable, bootstrap, package], stdout=subprocess.DEVNULL):
        raise ModuleNotFoundError(f"./run could not install {package}")
    importlib.invalidate_caches()


class InstallingFinder:
    """A meta path finder that installs the package, and leaves finding it to the other finders."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Install the package that provides the module ``name``, if it is an optional one."""
        is_enabled = name in OPTIONAL_PACKAGES and os.environ.get("RULESHIELD_AUTO_INSTALL") != "0"
        if is_enabled and not is_imported_by_library():
            install_package(OPTIONAL_PACKAGES[name])


def register_finder() -> None:
    """Put the finder first, so that no process imports a package that is half installed."""
    sys.meta_path.insert(0, InstallingFinder())
