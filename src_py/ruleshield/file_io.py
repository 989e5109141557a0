"""File access with user-facing errors, atomic writes and directory locks."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ruleshield.errors import RuleshieldError, SourceError


def read_text(path: Path, max_bytes: int = 1 << 20) -> str:
    """Return the UTF-8 text at ``path``, with no byte order mark and with ``\\n`` line endings.

    Raises:
        RuleshieldError: The file is unreadable, is not UTF-8, or is larger than ``max_bytes``.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise RuleshieldError(f"{path} is larger than the limit of {max_bytes:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError(str(path), line, "this is not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise RuleshieldError(f"cannot read {path}: {error.strerror}") from None


def write_bytes(path: Path, data: bytes, only_if: Callable[[], bool] = lambda: True) -> bool:
    """Atomically replace ``path`` with ``data``, and return whether it was replaced.

    Args:
        only_if: Called after ``data`` is synced, just before the rename. False cancels the write.
    """
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        if path.exists() and not path.is_file():
            raise RuleshieldError(f"cannot write {path}: it is not a regular file")
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(path, temporary_path)
        if should_replace := only_if():
            temporary_path.replace(path)
    except OSError as error:
        raise RuleshieldError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    return should_replace


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files of interrupted writes in ``directory`` and its subdirectories.

    Only one level of subdirectories is searched. No other process may be writing there.
    """
    for prefix in ("", "*/"):
        for temporary_path in directory.glob(f"{prefix}.*.[0-9]*.tmp"):
            temporary_path.unlink()


def make_directory(path: Path) -> None:
    """Create the directory ``path`` and its parents, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RuleshieldError(f"cannot write to {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    """Atomically replace ``path`` with ``text``, encoded as UTF-8."""
    write_bytes(path, text.encode())


@contextmanager
def wait_for_directory_lock(directory: Path) -> Iterator[None]:
    """Create ``directory`` if necessary, and lock it exclusively, blocking until it is free."""
    make_directory(directory)
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise RuleshieldError(f"cannot open {directory}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
