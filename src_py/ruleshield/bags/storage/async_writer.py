"""A bag writer with a background thread, so that callers never block on the disk."""

import threading
import time
from collections import deque

from ruleshield.bags.storage.base import RawMessage
from ruleshield.bags.storage.writer import BagWriter, estimate_message_size, split_into_chunks
from ruleshield.errors import RuleshieldError

_FLUSH_PERIOD_SECONDS = 0.08  # with the recorder's polling, a kill loses under 0.2 s of messages
_SYNC_PERIOD_SECONDS = 1.0
_RETRY_PERIOD_SECONDS = 2.0


class AsyncBagWriter:
    """Queues messages in memory while the disk is slow or full.

    Args:
        writer: The bag to write to. It is closed by ``close``.
        max_queue_bytes: The queue size above which new messages are dropped.

    Attributes:
        error: Why the last write failed, or "" if it succeeded.
        written_count: The number of messages written.
        lost_count: The number of messages dropped. The producer thread may add its own losses.
    """

    def __init__(self, writer: BagWriter, max_queue_bytes: int) -> None:
        self.error = ""
        self.written_count = 0
        self.lost_count = 0
        self._writer = writer
        self._max_queue_bytes = max_queue_bytes
        self._queue: deque[RawMessage] = deque()
        # Two counters need no lock, because only one thread writes each.
        self._enqueued_bytes = 0
        self._dequeued_bytes = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="bag writer", daemon=True)
        self._thread.start()

    def enqueue_message(self, message: RawMessage) -> None:
        """Enqueue ``message``, or count it as lost if the queue is full. Call from one thread."""
        if self._enqueued_bytes - self._dequeued_bytes > self._max_queue_bytes:
            self.lost_count += 1
        else:
            self._enqueued_bytes += estimate_message_size(message)
            self._queue.append(message)

    def close(self) -> None:
        """Write the queued messages and close the bag. A failure sets ``error``."""
        self._stop_event.set()
        self._thread.join()
        self._flush_queue()
        self.lost_count += len(self._queue)
        try:
            self._writer.close(self.lost_count)
        except (OSError, RuleshieldError) as error:
            self.error = self.error or getattr(error, "strerror", None) or str(error)

    def _run_loop(self) -> None:
        last_sync_time = time.monotonic()
        while not self._stop_event.wait(
            _RETRY_PERIOD_SECONDS if self.error else _FLUSH_PERIOD_SECONDS
        ):
            self._flush_queue()
            if time.monotonic() - last_sync_time > _SYNC_PERIOD_SECONDS:
                last_sync_time = time.monotonic()
                self._writer.start_sync()

    def _flush_queue(self) -> None:
        for chunk in split_into_chunks(self._queue.copy()):
            try:
                self._writer.write(chunk)
            except OSError as error:
                self.error = error.strerror or str(error)
                return
            self.error = ""
            self.written_count += len(chunk)
            written_messages = (self._queue.popleft() for _ in chunk)
            self._dequeued_bytes += sum(map(estimate_message_size, written_messages))
