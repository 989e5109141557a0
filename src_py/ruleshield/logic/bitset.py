"""Convert between boolean arrays and bitsets, which are Python integers."""

import numpy as np


def pack_bits(flags: np.ndarray) -> int:
    """Return the integer whose bit ``i`` is set where ``flags[i]`` is not zero."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def unpack_bits(bits: int, length: int) -> np.ndarray:
    """Return the lowest ``length`` bits of ``bits`` as booleans: the inverse of ``pack_bits``."""
    data = np.frombuffer(bits.to_bytes((length + 7) // 8, "little"), np.uint8)
    return np.unpackbits(data, count=length, bitorder="little").view(bool)
