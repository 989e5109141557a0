import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from ruleshield.cli.main import main
from ruleshield.extras import EXTRA_BY_MODULE

HOOK_PATH = Path(__file__).parent.parent / "tools/install_on_import.py"


@pytest.mark.parametrize(
    ("module_name", "command", "extra"),
    [
        ("torch", "train collect", "torch"),
        ("stable_baselines3", "train crossroad --agent ppo", "torch"),
        ("ltn", "train collect --agent ltn-robust", "torch"),
        ("ltn", "study ltn-colours", "torch"),
        ("cv2", "train nao", "sim"),
        ("ray", "study frozenlake --ray auto", "ray"),
    ],
)
@pytest.mark.slow
def test_command_names_missing_extra(module_name, command, extra, monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(SystemExit):
        main([*command.split(), "--out", str(tmp_path / "run")])
    assert f"pip install '.[{extra}]'" in capsys.readouterr().err


@pytest.mark.slow
def test_default_training_imports_no_optional_module(tmp_path):
    script = f"""
import sys
from ruleshield.cli.main import main
main(["train", "crossroad", "--steps", "300", "--out", {str(tmp_path)!r}])
assert not sys.modules.keys() & {set(EXTRA_BY_MODULE)}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def requested_packages(monkeypatch):
    """Register the import hook for the absent module ``absent``, and record what it installs."""
    packages = []
    finder = runpy.run_path(str(HOOK_PATH), run_name="install_on_import")["InstallingFinder"]()
    hook_globals = finder.find_spec.__globals__
    monkeypatch.setitem(hook_globals, "OPTIONAL_PACKAGES", {"absent": "absent-package"})
    monkeypatch.setitem(hook_globals, "install_package", packages.append)
    monkeypatch.setattr(sys, "meta_path", [finder, *sys.meta_path])
    monkeypatch.delenv("RULESHIELD_AUTO_INSTALL", raising=False)
    return packages


def test_hook_installs_on_direct_import(requested_packages):
    with pytest.raises(ModuleNotFoundError):
        import_module("absent")
    assert requested_packages == ["absent-package"]


def test_hook_ignores_import_by_installed_library(requested_packages):
    with pytest.raises(ModuleNotFoundError):
        exec(compile("import absent", f"{sys.prefix}/library.py", "exec"), {})
    assert requested_packages == []


def test_hook_is_disabled_by_environment_variable(requested_packages, monkeypatch):
    monkeypatch.setenv("RULESHIELD_AUTO_INSTALL", "0")
    with pytest.raises(ModuleNotFoundError):
        import_module("absent")
    assert requested_packages == []


def test_hook_covers_every_optional_module_of_the_library():
    assert EXTRA_BY_MODULE.keys() <= runpy.run_path(str(HOOK_PATH))["OPTIONAL_PACKAGES"].keys()
