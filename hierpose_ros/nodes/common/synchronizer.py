"""Time synchronization of a node's inputs that, unlike message_filters, does not stall when an input stops."""

import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from hierpose_ros.errors import HierposeError
from hierpose_ros.nodes.common.diagnostics import Diagnostics


class Stamped(Protocol):
    @property
    def stamp(self) -> int: ...


class MessageCache[Record: Stamped]:
    """The recent records of one topic, in stamp order."""

    def __init__(self, max_size: int = 1000) -> None:
        self._records: deque[Record] = deque(maxlen=max_size)

    @property
    def latest(self) -> Record | None:
        return self._records[-1] if self._records else None

    def add_record(self, record: Record) -> None:
        """Append `record`. A backward jump in time clears the cache first."""
        if self._records and record.stamp < self._records[-1].stamp:
            self._records.clear()
        self._records.append(record)

    def covers_stamp(self, stamp: int) -> bool:
        """Return whether the record for `stamp` has either arrived or been skipped by its publisher."""
        return bool(self._records) and self._records[0].stamp <= stamp <= self._records[-1].stamp

    def find_bracketing(self, stamp: int) -> list[Record]:
        """Return the two records on either side of `stamp`, and evict older ones.

        An exact match, or the nearest record to a stamp outside the cached interval, is returned alone.
        """
        while len(self._records) > 1 and self._records[1].stamp <= stamp:
            self._records.popleft()
        if len(self._records) > 1 and self._records[0].stamp < stamp:
            return [self._records[0], self._records[1]]
        return [self._records[0]] if self._records else []

    def find_nearest(self, stamp: int) -> Record | None:
        """Return the record nearest in time to `stamp`, evicting as `find_bracketing` does."""
        return min(self.find_bracketing(stamp), key=lambda record: abs(record.stamp - stamp), default=None)


class DeadlineSynchronizer[Record: Stamped]:
    """Queues the records of a node's primary input, and passes each to `process` once its other inputs have arrived.

    Live, a record waits at most `deadline_s`, and only the newest record queues behind it. In lock-step `deadline_s`
    is None, and records wait in order without a timeout.

    - `process` may raise HierposeError, which skips the record and is reported on `diagnostics`.
    - `is_complete` returns whether the other inputs for a record have arrived.
    - `is_ready` returns whether the node can process anything yet. Until then, a live queue holds the newest record.
    - `set_polling` receives whether records are pending, in which case the owner must call `process_pending`
      periodically so that the deadline takes effect.
    """

    def __init__(
        self,
        process: Callable[[Record], None],
        diagnostics: Diagnostics,
        deadline_s: float | None,
        *,
        is_complete: Callable[[Record], bool] = lambda _: True,
        is_ready: Callable[[], bool] = lambda: True,
        set_polling: Callable[[bool], None] = lambda _: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._process = process
        self._diagnostics = diagnostics
        self._deadline_s = deadline_s
        self._is_complete = is_complete
        self._is_ready = is_ready
        self._set_polling = set_polling
        self._clock = clock
        self._pending: deque[tuple[float, Record]] = deque()
        """Arrival time in seconds, and record."""

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def add_record(self, record: Record) -> None:
        """Queue a record of the primary input."""
        if self._deadline_s is not None:
            if not self._is_ready():
                self._pending.clear()
            elif len(self._pending) > 1:
                self._pending.pop()
                self._diagnostics.count_dropped()
        self._pending.append((self._clock(), record))
        self.process_pending()

    def add_to_cache[Cached: Stamped](self, cache: MessageCache[Cached], record: Cached) -> None:
        """Cache a record of a secondary input, and process the pending records that it completes."""
        cache.add_record(record)
        self.process_pending()

    def process_pending(self) -> None:
        """Process, oldest first, the pending records that are complete or past the deadline."""
        while self._pending and self._is_ready():
            arrival_time_s, record = self._pending[0]
            is_overdue = self._deadline_s is not None and self._clock() - arrival_time_s > self._deadline_s
            if is_overdue or self._is_complete(record):
                self._pending.popleft()
                try:
                    self._process(record)
                except HierposeError as error:
                    self._diagnostics.count_skipped(str(error))
            elif len(self._pending) > 1 and self._is_complete(self._pending[-1][1]):
                # A newer record is complete, so an upstream node has dropped this one's frame.
                self._pending.popleft()
                self._diagnostics.count_dropped()
            else:
                break
        self._set_polling(self.has_pending)
