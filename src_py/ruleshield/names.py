"""Canonical forms of the names that both users and messages supply.

Normalise both operands before comparing two names. Every function is idempotent.
"""

import re
import unicodedata
from functools import lru_cache

UNKNOWN_CLASS = "unknown"
_SEPARATORS = re.compile(r"[\W_]+")


@lru_cache(maxsize=4096)
def normalize_class_name(name: str) -> str:
    """Return an object class in lower case, with one underscore between words.

    ``Potted Plant``, ``potted-plant`` and ``potted_plant`` are the same class. A ``name`` with no
    letter or digit, such as ``#``, is only stripped of whitespace. A blank one is ``unknown``.
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return _SEPARATORS.sub("_", folded).strip("_") or name.strip() or UNKNOWN_CLASS


@lru_cache(maxsize=4096)
def normalize_frame_id(frame_id: str) -> str:
    """Return a tf frame ID without surrounding whitespace or leading, trailing or doubled slashes.

    Case is significant, as in tf2.
    """
    return _join_segments(frame_id)


def normalize_topic_name(topic: str, namespace: str | None = None) -> str:
    """Return a topic name without surrounding whitespace or trailing or doubled slashes.

    An empty ``topic``, which disables an input, stays empty. Case is significant, as in ROS.

    Args:
        namespace: Namespace in which to resolve a relative ``topic``. If None, it stays relative.
    """
    path = _join_segments(topic)
    if not path:
        return ""
    if topic.lstrip().startswith("/"):
        return f"/{path}"
    return path if namespace is None else "/" + _join_segments(f"{namespace}/{path}")


def _join_segments(name: str) -> str:
    return "/".join(filter(None, map(str.strip, name.split("/"))))
