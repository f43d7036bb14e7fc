"""Timestamp conversion and validation. Stamps are integer nanoseconds."""

import math
from collections.abc import Callable

MAX_TRIGGER_SKEW_NS = 5_000_000
"""The largest difference between the stamps of cameras that are triggered together."""
MAX_GAP_S = 10.0
"""After a longer gap between two frames, all state is obsolete."""
_MAX_REORDERING_S = 0.5  # A larger backward step is a time jump, such as a bag that has looped.
_MAX_CONSECUTIVE_REJECTIONS = 5  # A very short loop is at first indistinguishable from reordering.
_MIN_OUTLIER_GAP_S = 2.0  # A shorter gap is taken for dropped frames.
_MIN_OUTLIER_GAP_RATIO = 5.0  # To the previous interval.


def to_seconds(nanoseconds: int) -> float:
    return nanoseconds / 1e9


def to_nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


class StampValidator:
    """Rejects the duplicate and out-of-order stamps of one stream, and detects its discontinuities.

    With `skip_outliers`, the first stamp after a jump in time is rejected too, so that one corrupt stamp resets
    nothing. That is for the first validator of a stream, since each such validator loses a frame at a real jump.
    """

    def __init__(self, *, skip_outliers: bool = False) -> None:
        self.latest_stamp: int | None = None
        """The stamp that was accepted last."""
        self._skip_outliers = skip_outliers
        self._camera: object = None
        self._consecutive_rejection_count = 0
        self._is_gap_expected = False
        self._recent_intervals_s = (math.inf, math.inf)
        """Before the two latest accepted stamps, oldest first. Infinite at the start and at a discontinuity."""

    def accept_stamp(self, stamp: int, reset: Callable[[], None], camera: object = None) -> bool:
        """Return whether to process the frame at `stamp`: False if it is a duplicate, out of order, or an outlier.

        Calls `reset` before accepting a stamp that jumps in time, or whose `camera` differs from the previous one.
        """
        if self.latest_stamp is not None:
            interval_s = to_seconds(stamp - self.latest_stamp)
            if stamp == 0 or interval_s == 0 or self._is_reordered(interval_s):
                self._consecutive_rejection_count += 1
                return False
            if self._skip_outliers and not self._is_gap_expected and self._is_outlier(interval_s):
                self._is_gap_expected = True
                return False
            if not 0 < interval_s < MAX_GAP_S or camera != self._camera:
                reset()
                interval_s = math.inf
            self._recent_intervals_s = self._recent_intervals_s[1], interval_s
        self.latest_stamp = stamp
        self._camera = camera
        self._consecutive_rejection_count = 0
        self._is_gap_expected = False
        return True

    def allow_gap(self) -> None:
        """Do not treat the next stamp as an outlier, because the caller has discarded frames before it."""
        self._is_gap_expected = True

    def _is_reordered(self, interval_s: float) -> bool:
        previous_interval_s, latest_interval_s = self._recent_intervals_s
        # After a stamp that was slightly too late, the stream resumes from the one before it.
        if _MAX_CONSECUTIVE_REJECTIONS * previous_interval_s < latest_interval_s <= _MIN_OUTLIER_GAP_S:
            max_rejection_count = 2 * latest_interval_s / previous_interval_s
            if -latest_interval_s < interval_s < 0 and self._consecutive_rejection_count < max_rejection_count:
                return True
        return -_MAX_REORDERING_S < interval_s < 0 and self._consecutive_rejection_count < _MAX_CONSECUTIVE_REJECTIONS

    def _is_outlier(self, interval_s: float) -> bool:
        latest_interval_s = self._recent_intervals_s[1]
        max_interval_s = min(max(_MIN_OUTLIER_GAP_S, _MIN_OUTLIER_GAP_RATIO * latest_interval_s), MAX_GAP_S)
        return math.isfinite(latest_interval_s) and not -_MAX_REORDERING_S < interval_s <= max_interval_s
