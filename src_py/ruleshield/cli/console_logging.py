"""Console output for the library's log records."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LIBRARY_LOGGER_NAME = "ruleshield"


class _StdoutHandler(logging.Handler):
    """Prints each message to the current ``sys.stdout``.

    Unlike ``logging.StreamHandler`` it propagates write errors, so that a closed pipe or a full
    disk ends the command.
    """

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), flush=True)


@contextmanager
def configure_logging(*, verbose: bool) -> Iterator[None]:
    """Handle the library's log records for the duration of the block.

    Args:
        verbose: If true, print records of level INFO and above to stdout, as plain messages.
            If false, print only those of level WARNING and above, to stderr.
    """
    logger = logging.getLogger(LIBRARY_LOGGER_NAME)
    handler = _StdoutHandler() if verbose else logging.StreamHandler(sys.stderr)
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
    logger.propagate = False  # a third-party handler on the root logger would repeat each line
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
