"""Defer termination signals, so that work can stop at a point from which it can resume."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Two, because `ros2 launch` forwards a SIGINT that the terminal has already delivered.
_MAX_DEFERRED_SIGNALS = 2


@contextmanager
def defer_signals() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether SIGINT, SIGTERM or SIGHUP has been received.

    Raises:
        KeyboardInterrupt: On the third signal.
    """
    received_signals: list[int] = []

    def record_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        if len(received_signals) > _MAX_DEFERRED_SIGNALS:
            raise KeyboardInterrupt

    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, it must stay ignored
        signal_numbers.append(signal.SIGHUP)
    previous_handlers = {number: signal.signal(number, record_signal) for number in signal_numbers}
    try:
        yield lambda: bool(received_signals)
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
