"""The message cache and the deadline synchronizer, on a manual clock and without ROS."""

from dataclasses import dataclass

import pytest

from hierpose_ros.errors import HierposeError
from hierpose_ros.nodes.common.diagnostics import Diagnostics
from hierpose_ros.nodes.common.synchronizer import DeadlineSynchronizer, MessageCache

DEADLINE_S = 0.1


@dataclass(frozen=True)
class Record:
    stamp: int


class Harness:
    """A synchronizer whose records are complete once `cache` covers their stamp. Negative stamps are invalid."""

    def __init__(self, deadline_s):
        self.now_s = 0.0
        self.is_ready = True
        self.is_polling = False
        self.processed_stamps = []
        self.cache = MessageCache()
        self.diagnostics = Diagnostics("node", lambda: self.now_s)
        self.synchronizer = DeadlineSynchronizer(
            self._process_record,
            self.diagnostics,
            deadline_s,
            is_complete=lambda record: self.cache.covers_stamp(record.stamp),
            is_ready=lambda: self.is_ready,
            set_polling=self._set_polling,
            clock=lambda: self.now_s,
        )

    def add_primary(self, *stamps):
        for stamp in stamps:
            self.synchronizer.add_record(Record(stamp))

    def add_secondary(self, *stamps):
        for stamp in stamps:
            self.synchronizer.add_to_cache(self.cache, Record(stamp))

    def advance_clock(self, duration_s):
        self.now_s += duration_s
        self.synchronizer.process_pending()

    def get_count(self, key):
        self.now_s += 1e-6
        return next(int(entry.value) for entry in self.diagnostics.build_status(str).values if entry.key == key)

    def _process_record(self, record):
        if record.stamp < 0:
            raise HierposeError("Negative stamp.")
        self.processed_stamps.append(record.stamp)

    def _set_polling(self, is_polling):
        self.is_polling = is_polling


def make_cache(*stamps, **options):
    cache = MessageCache(**options)
    for stamp in stamps:
        cache.add_record(Record(stamp))
    return cache


@pytest.mark.parametrize(
    ("stamp", "expected_stamps", "expected_nearest", "is_covered"),
    [
        (5, [10], 10, False),
        (20, [20], 20, True),
        (24, [20, 30], 20, True),
        (26, [20, 30], 30, True),
        (35, [30], 30, False),
    ],
)
def test_cache_brackets_a_stamp(stamp, expected_stamps, expected_nearest, is_covered):
    cache = make_cache(10, 20, 30)
    assert cache.covers_stamp(stamp) == is_covered
    assert [record.stamp for record in cache.find_bracketing(stamp)] == expected_stamps
    assert cache.find_nearest(stamp).stamp == expected_nearest


def test_empty_cache_finds_nothing():
    assert make_cache().find_nearest(0) is None
    assert not make_cache().covers_stamp(0)


def test_cache_is_bounded_and_cleared_by_a_backward_jump():
    assert not make_cache(10, 20, 30, max_size=2).covers_stamp(10)
    assert make_cache(10, 20, 5).find_bracketing(20) == [Record(5)]


@pytest.mark.parametrize("deadline_s", [DEADLINE_S, None])
def test_record_is_processed_when_its_secondary_input_arrives(deadline_s):
    harness = Harness(deadline_s)
    harness.add_primary(1)
    assert harness.processed_stamps == []
    assert harness.is_polling
    harness.add_secondary(1)
    assert harness.processed_stamps == [1]
    assert not harness.is_polling


def test_live_record_is_processed_at_the_deadline_without_its_secondary_input():
    harness = Harness(DEADLINE_S)
    harness.add_primary(1)
    harness.advance_clock(0.9 * DEADLINE_S)
    assert harness.processed_stamps == []
    harness.advance_clock(0.2 * DEADLINE_S)
    assert harness.processed_stamps == [1]


def test_live_queue_keeps_the_oldest_and_the_newest_record():
    harness = Harness(DEADLINE_S)
    harness.add_primary(1, 2, 3, 4)
    harness.advance_clock(2 * DEADLINE_S)
    assert harness.processed_stamps == [1, 4]
    assert harness.get_count("dropped") == 2


def test_lock_step_queue_has_no_deadline_and_drops_nothing():
    harness = Harness(None)
    harness.add_primary(1, 2, 3, 4)
    harness.advance_clock(1000)
    assert harness.processed_stamps == []
    harness.add_secondary(1, 2, 3, 4)
    assert harness.processed_stamps == [1, 2, 3, 4]
    assert harness.get_count("dropped") == 0


def test_record_that_an_upstream_node_dropped_does_not_block_the_queue():
    harness = Harness(None)
    harness.add_primary(1, 2)
    harness.add_secondary(2)
    assert harness.processed_stamps == [2]
    assert harness.get_count("dropped") == 1


def test_only_the_newest_record_is_kept_until_the_node_is_ready():
    harness = Harness(DEADLINE_S)
    harness.is_ready = False
    harness.add_primary(1, 2, 3)
    harness.advance_clock(2 * DEADLINE_S)
    assert harness.processed_stamps == []
    harness.is_ready = True
    harness.advance_clock(0)
    assert harness.processed_stamps == [3]
    assert harness.get_count("dropped") == 0


def test_invalid_record_is_skipped_and_the_next_is_processed():
    harness = Harness(None)
    harness.add_primary(-1, 2)
    harness.add_secondary(-1, 2)
    assert harness.processed_stamps == [2]
    assert harness.get_count("skipped") == 1
