"""Install what ./run needs under .run/, and print the path of a script that activates it.

Needs only the standard library and pip. Each stage writes a stamp file with a hash of its inputs
when it finishes, so an interrupted stage is repeated and a finished one is skipped.
"""

from __future__ import annotations

import argparse
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYPROJECT = ROOT / "pyproject.toml"
REQUIREMENTS = ROOT / "requirements"
WORKSPACE = ROOT / "ros2_ws" / "src"
STAND_INS = ROOT / "ros2_ws" / "stand_ins"
CACHE = ROOT / ".run" / "cache"
ALL_EXTRAS = "torch,sim,mario,ray,examples,dev"
LOG_TAIL_LINE_COUNT = 25

# The ROS wheels conflict with an installed ROS, so each distribution has its own directory.
SOURCED_ROS = os.environ.get("ROS_DISTRO") if "AMENT_PREFIX_PATH" in os.environ else None
INSIDE_ENVIRONMENT = Path(sys.prefix).is_relative_to(ROOT / ".run")
DISTRIBUTION = Path(sys.prefix).parent.name if INSIDE_ENVIRONMENT else SOURCED_ROS or "bundled"
IS_BUNDLED = DISTRIBUTION == "bundled"

INSTALL_DIRECTORY = ROOT / ".run" / DISTRIBUTION
INSTALLERS = INSTALL_DIRECTORY / "installers"
PREFIX = INSTALL_DIRECTORY / "env"
PYTHON = PREFIX / "bin" / "python"
OPTIONAL_STAMPS = PREFIX / "optional_packages"  # install_on_import.py reads these too
BUILD_SCRIPT = INSTALL_DIRECTORY / "base.bash"
ACTIVATE_SCRIPT = INSTALL_DIRECTORY / "activate.bash"
LOG = INSTALL_DIRECTORY / "install.log"

# Keeps the caller's PYTHONPATH, except the entries of a ROS installation or workspace.
FILTER_PYTHONPATH = """\
IFS=: read -ra _entries <<<"${PYTHONPATH:-}"
PYTHONPATH=
for _entry in "${_entries[@]}"; do
  [[ -e $_entry/rclpy ]] && continue
  [[ $_entry == *-packages && -d ${_entry%/lib/python*}/share/ament_index ]] && continue
  [[ $_entry == *-packages && -d ${_entry%/local/lib/python*}/share/ament_index ]] && continue
  PYTHONPATH+=${PYTHONPATH:+:}$_entry
done"""


def run_logged(*command: str | Path, python_path: str = "") -> None:
    """Run ``command`` with its output in ``LOG``. If it fails, exit with the end of the log.

    Args:
        command: The executable and its arguments.
        python_path: ``PYTHONPATH`` for the bundled environment, where the caller's could shadow
            the build tools. A sourced ROS needs the caller's, so that is left unchanged.
    """
    environment = {**os.environ, "RULESHIELD_AUTO_INSTALL": "0"}  # this process holds the lock
    if IS_BUNDLED:
        environment["PYTHONPATH"] = python_path
    with LOG.open("a") as log:
        exit_status = subprocess.call(
            command, cwd=ROOT, env=environment, stdout=log, stderr=log, close_fds=False
        )
    if exit_status:
        tail = "\n".join(LOG.read_text(errors="replace").splitlines()[-LOG_TAIL_LINE_COUNT:])
        sys.exit(f"{tail}\n\nInstallation failed; see {LOG}. Run the command again to retry.")


def run_stage(
    description: str, action: Callable[[], None], input_files: Iterable[Path], parent_hash: str
) -> str:
    """Call ``action`` unless it has already finished with the same inputs.

    Args:
        description: What the stage installs, for the progress message.
        action: The stage. Its stamp file is named after it.
        input_files: The stage is repeated when the content of one of these changes.
        parent_hash: The hash of the stage that this one builds on.

    Returns:
        The hash of ``input_files`` and ``parent_hash``.
    """
    digest = hashlib.sha256(parent_hash.encode())
    for path in sorted(input_files):
        digest.update(path.name.encode() + path.read_bytes())
    stamp = INSTALL_DIRECTORY / f"{action.__name__}.done"
    if not stamp.exists() or stamp.read_text() != digest.hexdigest():
        print(f"Installing {description} ...", file=sys.stderr)
        stamp.unlink(missing_ok=True)
        action()
        stamp.write_text(digest.hexdigest())
    return digest.hexdigest()


def remove_environment() -> None:
    """Remove ``PREFIX`` and the stamps of all stages."""
    for stamp in INSTALL_DIRECTORY.glob("*.done"):
        stamp.unlink()
    shutil.rmtree(PREFIX, ignore_errors=True)


def find_pip_command() -> list[str]:
    """Return a command that runs pip, from a new virtual environment if python3 lacks it."""
    system_pip = [sys.executable, "-m", "pip"]
    if subprocess.run([*system_pip, "--version"], capture_output=True).returncode == 0:
        return system_pip
    create_venv = [sys.executable, "-m", "venv", "--clear", str(CACHE / "venv")]
    if subprocess.run(create_venv, capture_output=True).returncode:
        sys.exit("This python3 has neither pip nor venv. Install either (python3-pip on Debian).")
    return [str(CACHE / "venv" / "bin" / "python"), "-m", "pip"]


def create_conda_environment() -> None:
    """Create ``PREFIX`` from the conda-forge pins, with uv in it."""
    remove_environment()
    shutil.rmtree(INSTALLERS, ignore_errors=True)
    pip_install = [*find_pip_command(), "install", "--no-cache-dir", "--target", str(INSTALLERS)]
    run_logged(*pip_install, "-r", REQUIREMENTS / "installers.txt")
    conda_cache = CACHE / "conda"
    conda_env = [sys.executable, str(ROOT / "tools" / "conda_env.py"), "--cache", str(conda_cache)]
    pins = REQUIREMENTS / "conda.txt"
    run_logged(*conda_env, "--file", pins, "--prefix", PREFIX, python_path=str(INSTALLERS))
    shutil.rmtree(conda_cache)  # 270 MB that the environment does not share
    (PREFIX / "bin" / "uv").symlink_to(INSTALLERS / "bin" / "uv")


def install_pinned(*requirements: str | Path) -> None:
    """Install ``requirements`` into the bundled environment, at the versions in pip.txt."""
    command: list[str | Path] = [PREFIX / "bin" / "uv", "pip", "install", "--system-certs"]
    command += ["--python", PYTHON, "--cache-dir", CACHE / "uv"]
    command += ["--constraints", REQUIREMENTS / "pip.txt"]
    command += ["--compile-bytecode"]  # saves 2 s a start where Python may not write bytecode
    run_logged(*command, *requirements)


def install_unpinned(*requirements: str | Path) -> None:
    """Install ``requirements`` into the virtual environment of a sourced ROS."""
    run_logged(PYTHON, "-m", "pip", "install", "--no-cache-dir", *requirements)


def install_base_packages() -> None:
    """Install the ROS wheels and the library, without its extras."""
    shutil.rmtree(OPTIONAL_STAMPS, ignore_errors=True)  # their pins may have changed
    install_pinned("-r", REQUIREMENTS / "bundled.in", "-r", PYPROJECT)
    install_pinned("--no-build-isolation", "--editable", ROOT)
    for path in (PREFIX / "share").rglob("*.cmake"):  # the wheels name their builder's Python
        text, match_count = re.subn(rb';?/opt/python/[^";]*', b"", path.read_bytes())
        if match_count:  # replaced, not edited: the file is a hard link into the cache
            path.with_suffix(".new").write_bytes(text)
            path.with_suffix(".new").replace(path)


def create_ros_virtual_environment() -> None:
    """Create ``PREFIX`` on the sourced ROS's Python, with the library in it."""
    remove_environment()
    run_logged(sys.executable, "-m", "venv", "--system-site-packages", PREFIX)
    # OpenCV may require a later numpy than ROS's, and a running process cannot change its numpy.
    install_unpinned("--editable", ROOT, "opencv-python-headless")


def install_optional(name: str, *requirements: str) -> None:
    """Install ``requirements``, unless the stamp ``name`` or that of all extras exists."""
    if (OPTIONAL_STAMPS / name).exists() or (OPTIONAL_STAMPS / "all").exists():
        return
    description = "all optional packages, torch among them" if name == "all" else name
    print(f"Installing {description} ...", file=sys.stderr)
    (install_pinned if IS_BUNDLED else install_unpinned)(*requirements)
    OPTIONAL_STAMPS.mkdir(exist_ok=True)
    (OPTIONAL_STAMPS / name).touch()


def install_import_hook() -> None:
    """Make each Python process of the environment load install_on_import.py as it starts."""
    site_packages = next(PREFIX.glob("lib/python3.*/site-packages"))
    module_link = site_packages / "install_on_import.py"
    module_link.unlink(missing_ok=True)
    module_link.symlink_to(ROOT / "tools" / module_link.name)
    startup_line = "import install_on_import; install_on_import.register_finder()\n"
    module_link.with_suffix(".pth").write_text(startup_line)


def run_colcon(output_directory: Path, *options: str | Path) -> None:
    """Run a clean ``colcon build`` with ``options``, into ``output_directory``."""
    for name in ("build", "install"):
        shutil.rmtree(output_directory / name, ignore_errors=True)
    script = 'source "$0" && exec python -m colcon --log-base "$1/log" build'
    script += ' --build-base "$1/build" --install-base "$1/install" --merge-install "${@:3}"'
    script += ' --cmake-args -DBUILD_TESTING=OFF "-DPython3_EXECUTABLE=$2"'
    run_logged("bash", "-c", script, BUILD_SCRIPT, output_directory, PYTHON, *options)


def build_workspace() -> None:
    """Build our ROS packages, with symlinks so that edits of launch files and worlds apply."""
    run_colcon(INSTALL_DIRECTORY, "--symlink-install")


def build_stand_ins() -> None:
    """Build the stand-in of each message package that this ROS lacks."""
    prefixes = [str(PREFIX)] if IS_BUNDLED else os.environ["AMENT_PREFIX_PATH"].split(":")
    missing_packages = [
        manifest.parent
        for manifest in STAND_INS.glob("*/package.xml")
        if not any(Path(prefix, "share", manifest.parent.name).is_dir() for prefix in prefixes)
    ]
    shutil.rmtree(INSTALL_DIRECTORY / "stand_ins", ignore_errors=True)
    if missing_packages:
        run_colcon(INSTALL_DIRECTORY / "stand_ins", "--base-paths", *missing_packages)


def write_if_changed(path: Path, *lines: str) -> None:
    """Write ``lines`` to ``path``, unless it holds them already: another shell may be reading."""
    text = "\n".join(lines) + "\n"
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def format_path_export(variable: str, paths: list[Path]) -> str:
    """Return a shell command that prepends ``paths`` to the environment variable ``variable``."""
    joined = shlex.quote(":".join(map(str, paths)))
    return f"export {variable}={joined}${{{variable}:+:${variable}}}"


def write_activation_scripts() -> None:
    """Write ``BUILD_SCRIPT``, and ``ACTIVATE_SCRIPT`` which adds the built packages to it."""
    prefix = shlex.quote(str(PREFIX))
    base_lines = [f"export PATH={prefix}/bin:$PATH"]
    if IS_BUNDLED:
        base_lines += [f"export AMENT_PREFIX_PATH={prefix} CMAKE_PREFIX_PATH={prefix}"]
        base_lines += ["export PYTHONNOUSERSITE=1", "unset ROS_DISTRO", FILTER_PYTHONPATH]
    write_if_changed(BUILD_SCRIPT, *base_lines)

    ros_prefixes = [INSTALL_DIRECTORY / "install", INSTALL_DIRECTORY / "stand_ins" / "install"]
    python_paths = [ROOT / "src_py"]
    python_paths += [WORKSPACE / "ruleshield_nodes", WORKSPACE / "ruleshield_webots"]
    for ros_prefix in ros_prefixes:
        python_paths += ros_prefix.glob("**/python3*/*-packages")
    ros_log_directory = shlex.quote(str(INSTALL_DIRECTORY / "ros_log"))
    write_if_changed(
        ACTIVATE_SCRIPT,
        *base_lines,
        format_path_export("AMENT_PREFIX_PATH", ros_prefixes),
        format_path_export("LD_LIBRARY_PATH", [ros_prefix / "lib" for ros_prefix in ros_prefixes]),
        format_path_export("PYTHONPATH", python_paths),
        f"export ROS_LOG_DIR=${{ROS_LOG_DIR:-{ros_log_directory}}}",
    )


def install_base_environment() -> None:
    """Run the stages that every command needs."""
    if re.search(r"\s", str(ROOT)):
        sys.exit(f"ROS 2's build tools fail on a path with a space. Move the checkout: {ROOT}")
    if IS_BUNDLED:
        if (sys.platform, os.uname().machine) != ("linux", "x86_64"):
            sys.exit("ROS wheels exist only for Linux x86-64. Source a ROS 2 installation first.")
        conda_inputs = [REQUIREMENTS / "conda.txt", REQUIREMENTS / "installers.txt"]
        environment_hash = run_stage(
            "Python, SWI-Prolog and a compiler", create_conda_environment, conda_inputs, str(ROOT)
        )
        pip_inputs = [REQUIREMENTS / "pip.txt", REQUIREMENTS / "bundled.in", PYPROJECT]
        run_stage("ROS 2 and the library", install_base_packages, pip_inputs, environment_hash)
    else:
        description = f"the library beside {DISTRIBUTION}"
        environment_hash = run_stage(
            description, create_ros_virtual_environment, [PYPROJECT], str(ROOT)
        )
    run_stage("the hook for optional packages", install_import_hook, [], environment_hash)

    write_activation_scripts()
    definitions = [
        path for suffix in ("msg", "srv", "txt") for path in WORKSPACE.rglob(f"*.{suffix}")
    ]
    run_stage("the ROS 2 packages", build_workspace, definitions, environment_hash)
    stand_in_definitions = STAND_INS.rglob("*.msg")
    run_stage("the stand-in messages", build_stand_ins, stand_in_definitions, environment_hash)
    write_activation_scripts()  # again, now that the built packages' directories exist


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="an optional PyPI package")
    parser.add_argument("--all-extras", action="store_true", help="install every optional package")
    arguments = parser.parse_args()

    INSTALL_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (INSTALL_DIRECTORY / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.set_inheritable(lock.fileno(), True)  # an installer that outlives us keeps the lock
        try:
            if not INSIDE_ENVIRONMENT:  # it cannot be replaced while it runs this script
                install_base_environment()
            if arguments.all_extras:
                install_optional("all", "--editable", f"{ROOT}[{ALL_EXTRAS}]")
            for package in arguments.packages:
                install_optional(package, package)
        except KeyboardInterrupt:
            sys.exit("Interrupted. Run the command again to continue.")
    print(ACTIVATE_SCRIPT)


if __name__ == "__main__":
    main()
