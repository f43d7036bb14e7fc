"""Per-stage timing for summary.json and the benchmarks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, thread_time


class StageTimer:
    """Accumulates the time spent in each stage.

    pose2d uses several threads and is measured in wall time. The other stages are single-threaded and are measured in
    thread CPU time, which excludes pose2d running concurrently on later frames.
    """

    def __init__(self) -> None:
        self.totals_s: dict[str, float] = defaultdict(float)
        """Accumulated seconds by stage name."""

    @contextmanager
    def measure(self, stage_name: str) -> Iterator[None]:
        """Add the duration of the `with` block to the total of `stage_name`."""
        clock = perf_counter if stage_name == "pose2d" else thread_time
        start_s = clock()
        yield
        self.totals_s[stage_name] += clock() - start_s
