"""The checkpoint format: an ``.npz`` archive of plain arrays and one JSON tree.

Nothing is pickled, so loading a checkpoint never executes code.
"""

import io
import json
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import write_bytes
from ruleshield.migrations import CHECKPOINT_FORMAT, upgrade_checkpoint


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Write ``state`` to ``path`` atomically."""
    write_bytes(path, serialize_state(state))


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Return the state that is stored at ``path``, upgraded to the current format."""
    return _read_archive(path, str(path))


def serialize_state(state: dict[str, Any]) -> bytes:
    """Return the archive for ``state``: nested dicts, lists, tuples, bytes, arrays and scalars."""
    arrays: dict[str, Any] = {}
    document = {"format": CHECKPOINT_FORMAT, "state": _encode_value(state, arrays)}
    tree = np.frombuffer(json.dumps(document).encode(), dtype=np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, tree=tree, **arrays)
    return buffer.getvalue()


def deserialize_state(data: bytes) -> dict[str, Any]:
    """Return the state in the archive ``data``, upgraded to the current format."""
    return _read_archive(io.BytesIO(data), "a stored state")


def _read_archive(file: Path | io.BytesIO, source: str) -> dict[str, Any]:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            decode_object = partial(_decode_object, arrays)
            document = json.loads(arrays["tree"].tobytes(), object_hook=decode_object)
        version, state = document["format"], document["state"]
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        reason = "it contains pickled objects" if "pickle" in str(error) else error
        raise RuleshieldError(f"{source} is not a valid ruleshield checkpoint: {reason}") from None
    return upgrade_checkpoint(state, version, source)


def _encode_value(value: Any, arrays: dict[str, Any]) -> Any:
    """Return ``value`` as JSON, with a tag on each type that JSON lacks. Adds to ``arrays``."""
    if isinstance(value, list):
        return [_encode_value(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode_value(list(value), arrays)}
    if isinstance(value, dict):
        pairs = [
            [_encode_value(key, arrays), _encode_value(item, arrays)] for key, item in value.items()
        ]
        return {"dict": pairs}
    if isinstance(value, bytes):
        return {"bytes": _encode_value(np.frombuffer(value, dtype=np.uint8), arrays)}
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    return value.item() if isinstance(value, np.generic) else value


def _decode_object(arrays: Any, tagged: dict[str, Any]) -> Any:
    match tagged:
        case {"tuple": items}:
            return tuple(items)
        case {"dict": pairs}:
            return dict(pairs)
        case {"bytes": array}:
            return array.tobytes()
        case {"array": name}:
            return arrays[name]
    return tagged
