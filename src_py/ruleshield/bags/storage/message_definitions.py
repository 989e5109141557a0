"""Definitions of the message types that a bag does not define: from .msg files, or built in."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text

DEFINITION_SEPARATOR = "=" * 80

#: A standard type can differ between these distros: ``Range`` gained a field after Humble.
DISTROS = (Stores.ROS2_HUMBLE, Stores.LATEST, Stores.ROS2_FOXY)

#: A field of a message type. The groups are its package, which is optional, and its name.
_NESTED_FIELD_PATTERN = re.compile(
    r"^[ \t]*(?:(\w+)/(?:msg/)?)?([A-Z]\w*)(?:\[[^\]]*\])?[ \t]+\w", re.MULTILINE
)
_PACKAGE_SEARCH_DEPTH = 4  # trailing path components that may be a .msg file's package name


class UndefinedTypeError(RuleshieldError):
    """No definition of the message type ``type_name`` was found."""

    def __init__(self, type_name: str) -> None:
        super().__init__(
            f"the bag does not define {type_name}; pass a directory that contains "
            f"{type_name.rpartition('/')[2]}.msg with --msg-path"
        )


@cache
def get_standard_typestore(distro: Stores) -> Typestore:
    """Return the message types of the ROS 2 ``distro``."""
    return get_typestore(distro)


class MessageDefinitions:
    """Looks up types in the user's files, then the sourced ROS workspace, then the standard types.

    Args:
        paths: ``.msg`` files, and directories to search recursively for them.
    """

    def __init__(self, paths: Sequence[Path | str] = ()) -> None:
        self._user_files_by_stem: dict[str, list[Path]] = {}
        for path in map(Path, paths):
            if not path.exists():
                raise RuleshieldError(f"--msg-path {path} does not exist")
            files = sorted(path.rglob("*.msg")) if path.is_dir() else [path]
            for file in files:
                self._user_files_by_stem.setdefault(file.stem, []).append(file)

    def has_user_definition(self, type_name: str) -> bool:
        """Return whether one of the user's files defines ``type_name``."""
        return self._find_user_file(type_name) is not None

    def get_definition_text(self, type_name: str) -> str:
        """Return the definition of ``type_name`` and of its nested types, as bags store them.

        Raises:
            UndefinedTypeError: One of the types has no definition.
        """
        texts: dict[str, str] = {}
        queue = [type_name]
        for name in queue:
            if name not in texts:
                texts[name] = self._read_definition(name).rstrip() + "\n"
                queue += _list_nested_types(name, texts[name])
        main_text = texts.pop(type_name)
        nested_texts = [
            f"MSG: {name.replace('/msg/', '/')}\n{text}" for name, text in texts.items()
        ]
        return f"{DEFINITION_SEPARATOR}\n".join([main_text, *nested_texts])

    def _read_definition(self, type_name: str) -> str:
        if path := self._find_user_file(type_name) or _find_workspace_file(type_name):
            return read_text(path)
        for store in map(get_standard_typestore, DISTROS):
            if type_name in store.fielddefs:
                return store.gendefhash(type_name, {}, ros_version=2)[0]
        raise UndefinedTypeError(type_name)

    def _find_user_file(self, type_name: str) -> Path | None:
        """Prefer a file in the package's directory. Others apply only to non-standard types."""
        package, _, stem = type_name.partition("/msg/")
        files = self._user_files_by_stem.get(stem, [])
        for file in files:
            if package in file.resolve().parts[-_PACKAGE_SEARCH_DEPTH:]:
                return file
        if not files or type_name in get_standard_typestore(DISTROS[0]).fielddefs:
            return None
        if len({read_text(file) for file in files}) > 1:
            listing = ", ".join(map(str, files))
            raise RuleshieldError(f"--msg-path has conflicting files for {type_name}: {listing}")
        return files[0]


def _find_workspace_file(type_name: str) -> Path | None:
    if not re.fullmatch(r"\w+/msg/\w+", type_name):
        return None
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    paths = (Path(prefix, "share", f"{type_name}.msg") for prefix in prefixes)
    return next((path for path in paths if path.is_file()), None)


def _list_nested_types(type_name: str, definition: str) -> list[str]:
    parent_package = type_name.partition("/")[0]
    nested_types = []
    for package, stem in _NESTED_FIELD_PATTERN.findall(definition):
        default_package = "std_msgs" if stem == "Header" else parent_package
        nested_types.append(f"{package or default_package}/msg/{stem}")
    return nested_types
