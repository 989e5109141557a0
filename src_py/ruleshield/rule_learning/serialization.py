"""A compact checkpoint format for the relations of many scenes."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from ruleshield.scene.relations import Relations
from ruleshield.state_dict import check_state_keys


def pack_relations(scenes: Sequence[Relations]) -> dict[str, Any]:
    """Dictionary-encode ``scenes``.

    Returns:
        ``names``, the distinct attribute tuples; ``rows``, an index into ``names`` for each scene's
        ego state and then each of its objects; and ``objects``, the object count of each scene.
    """
    name_indices: dict[tuple[str, ...], int] = {}
    rows = [
        name_indices.setdefault(attributes, len(name_indices))
        for ego_state, objects in scenes
        for attributes in (ego_state, *objects)
    ]
    return {
        "names": [list(attributes) for attributes in name_indices],
        "rows": np.array(rows, dtype=np.uint32),
        "objects": np.array([len(scene.objects) for scene in scenes], dtype=np.uint32),
    }


def unpack_relations(packed: dict[str, Any]) -> list[Relations]:
    """Decode ``packed``, the result of ``pack_relations``."""
    check_state_keys(packed, ("names", "rows", "objects"), "packed relations")
    names = [tuple(attributes) for attributes in packed["names"]]
    rows = map(names.__getitem__, packed["rows"].tolist())
    return [
        Relations(next(rows), tuple(islice(rows, object_count)))
        for object_count in packed["objects"].tolist()
    ]
