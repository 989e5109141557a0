"""CPU timing."""

import time
from collections.abc import Callable
from typing import Any


def measure_cpu_time(function: Callable[..., object], *arguments: Any) -> float:
    """Return the CPU seconds of this process that ``function(*arguments)`` takes."""
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time
