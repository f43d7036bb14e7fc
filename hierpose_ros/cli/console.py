"""The log handlers and the progress bar, which share standard error, and signal handling."""

import logging
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self, override

from rich.console import Console
from rich.progress import track

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MIN_ABORT_DELAY_S = 1.0  # `make`, `timeout` and a terminal can each deliver one interrupt several times.

_console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)


class ConsoleLogHandler(logging.Handler):
    """Prints log records above the progress bar, and each distinct warning once."""

    def __init__(self) -> None:
        super().__init__()
        self._printed_warnings: set[str] = set()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            _console.print(message)
        elif message not in self._printed_warnings:
            self._printed_warnings.add(message)
            _console.print(message, style="red")


class WarningCollector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: dict[str, None] = {}
        """An ordered set."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        self.add_message(record.getMessage())

    def add_message(self, message: str) -> None:
        self.messages[message] = None


@contextmanager
def collect_warnings() -> Iterator[WarningCollector]:
    """Record the distinct warnings that the package logs within the context, from any thread."""
    collector = WarningCollector()
    logger = logging.getLogger("hierpose_ros")
    logger.addHandler(collector)
    try:
        yield collector
    finally:
        logger.removeHandler(collector)


def show_progress[Item](items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    yield from track(items, description, total, console=_console, refresh_per_second=4)


class InterruptGuard:
    """A context manager that defers SIGINT, SIGTERM and SIGHUP, except in `iterate_interruptibly`.

    A repeated signal, at least _MIN_ABORT_DELAY_S after the first, raises KeyboardInterrupt anywhere.
    """

    def __init__(self) -> None:
        self._is_deferring = True
        self._interrupt_time_s: float | None = None

    def __enter__(self) -> Self:
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        self._previous_handlers = {
            signal_number: signal.signal(signal_number, self._handle_signal)
            for signal_number in _STOP_SIGNALS
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN
        }
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler if self._interrupt_time_s is None else signal.SIG_IGN)

    def iterate_interruptibly[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield `items`. After a signal, raise KeyboardInterrupt in place of the next item."""
        iterator = iter(items)
        while True:
            self._is_deferring = False
            try:
                if self._interrupt_time_s is not None:
                    raise KeyboardInterrupt
                item = next(iterator)
            except StopIteration:
                return
            finally:
                self._is_deferring = True
            yield item

    def _handle_signal(self, *_: object) -> None:
        if self._interrupt_time_s is None:
            self._interrupt_time_s = time.monotonic()
            if not self._is_deferring:
                raise KeyboardInterrupt
        elif time.monotonic() - self._interrupt_time_s >= _MIN_ABORT_DELAY_S:
            raise KeyboardInterrupt
