"""Thread-pool limits, and prefetching in a worker thread."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
from threadpoolctl import threadpool_limits

_PREFETCH_BATCH_COUNT = 3  # The detector does not run on every batch, so one batch would leave a thread idle.


def limit_library_threads() -> None:
    """Limit OpenCV and BLAS to one thread: on small arrays a thread pool costs more than it saves.

    Call this after importing the libraries. It does not affect network inference.
    """
    cv2.setNumThreads(1)
    threadpool_limits(1)


def prefetch_map[Item, Result](
    function: Callable[[Item], Result], batches: Iterable[list[Item]]
) -> Iterator[tuple[list[Item], list[Result]]]:
    """Yield each batch with `function` applied to its items, in order, by a worker thread that runs ahead."""
    executor = ThreadPoolExecutor(1, "prefetch")
    try:
        submitted_batches = ((batch, [executor.submit(function, item) for item in batch]) for batch in batches)
        for batch, futures in _buffer_items(submitted_batches):
            yield batch, [future.result() for future in futures]
    finally:
        executor.shutdown(cancel_futures=True)


def _buffer_items[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items` while reading ahead. An exception is raised only after the items that precede it."""
    buffer: deque[Item] = deque()
    try:
        for item in items:
            buffer.append(item)
            if len(buffer) > _PREFETCH_BATCH_COUNT:
                yield buffer.popleft()
    except Exception:
        yield from buffer
        raise
    yield from buffer
