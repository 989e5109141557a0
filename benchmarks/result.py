"""One row of the output of ``./run bench``."""

from typing import NamedTuple


class BenchmarkResult(NamedTuple):
    """A measurement and its target. The field names are the keys of ``--json``.

    Attributes:
        name: What was measured, with its unit.
        ours: The value for ruleshield.
        peer: The value for the baseline, or None without one.
        ratio: ``ours / peer``, or None if the target does not apply to a ratio.
        target: The bound, as text.
        met: Whether the bound holds.
    """

    name: str
    ours: float
    peer: float | None
    ratio: float | None
    target: str
    met: bool


def check_minimum(
    name: str, ours: float, minimum: float, peer: float | None = None
) -> BenchmarkResult:
    """Compare ``ours``, or ``ours / peer`` if ``peer`` is given, with ``minimum``."""
    ratio = None if peer is None else ours / peer
    is_met = (ours if ratio is None else ratio) >= minimum
    return BenchmarkResult(name, ours, peer, ratio, f">= {minimum:g}", bool(is_met))


def check_maximum(
    name: str, ours: float, maximum: float, peer: float | None = None
) -> BenchmarkResult:
    """Compare ``ours``, or ``ours / peer`` if ``peer`` is given, with ``maximum``."""
    ratio = None if peer is None else ours / peer
    is_met = (ours if ratio is None else ratio) <= maximum
    return BenchmarkResult(name, ours, peer, ratio, f"<= {maximum:g}", bool(is_met))
