"""Liveness and clock skew of a rig's cameras, which decide when live fusion steps."""

from collections.abc import Iterable
from dataclasses import dataclass

from hierpose_ros.fusion.stage import MAX_VIEW_AGE_S
from hierpose_ros.utils.stamps import MAX_TRIGGER_SKEW_NS, to_seconds

MAX_FRAME_PERIOD_S = 1.5
"""A longer interval between stamps is an outage, and does not update the period estimate."""
MIN_CAMERA_TIMEOUT_S = 0.4
CAMERA_TIMEOUT_PERIODS = 3
"""A camera times out after this many of its frame periods, or MIN_CAMERA_TIMEOUT_S if that is longer."""
PERIOD_SMOOTHING_FACTOR = 0.2
MIN_PERIOD_FRACTION = 0.75
"""A camera's next frame is expected from this fraction of its period after the last one, which allows for jitter."""


@dataclass(frozen=True)
class _Heartbeat:
    """A camera's latest view."""

    stamp: int
    arrival_time_s: float
    period_s: float
    """Exponential moving average of the interval between stamps; zero until the second view."""

    @property
    def clock_skew_s(self) -> float:
        return to_seconds(self.stamp) - self.arrival_time_s


class CameraLivenessMonitor:
    """Elects the reference camera, whose views trigger fusion, and detects timeouts and unsynchronized clocks.

    Stamps are nanoseconds in the rig's time base. `now_s` is always seconds on a monotonic clock.
    """

    def __init__(self, camera_names: Iterable[str]) -> None:
        self._heartbeats: dict[str, _Heartbeat | None] = dict.fromkeys(camera_names)
        self._reference_skew_s: float | None = None

    def record_view(self, camera_name: str, stamp: int, now_s: float) -> bool:
        """Record the arrival of a view, and return whether its camera is the reference.

        The reference is the active camera whose clock agrees with the most cameras. Ties go to one that agrees with
        the previous reference, then to the first in the rig's order.
        """
        period_s = 0.0
        if (previous := self._heartbeats[camera_name]) is not None:
            period_s = previous.period_s
            interval_s = to_seconds(stamp - previous.stamp)
            if 0 < interval_s < MAX_FRAME_PERIOD_S:
                period_s += (interval_s - period_s) * (PERIOD_SMOOTHING_FACTOR if period_s else 1)
        self._heartbeats[camera_name] = _Heartbeat(stamp, now_s, period_s)

        active = self._get_active_heartbeats(now_s)

        def rank_camera(name: str) -> tuple[int, bool]:
            skew_s = active[name].clock_skew_s
            agreeing_count = sum(abs(other.clock_skew_s - skew_s) < MAX_VIEW_AGE_S for other in active.values())
            return agreeing_count, self._is_synchronized(active[name])

        is_reference = max(active, key=rank_camera) == camera_name
        if is_reference:
            self._reference_skew_s = active[camera_name].clock_skew_s
        return is_reference

    def is_complete(self, stamp: int, now_s: float) -> bool:
        """Return whether every active, synchronized camera has delivered the frames that it captured up to `stamp`."""
        return all(
            to_seconds(stamp - heartbeat.stamp - MAX_TRIGGER_SKEW_NS) < MIN_PERIOD_FRACTION * heartbeat.period_s
            for heartbeat in self._get_active_heartbeats(now_s).values()
            if self._is_synchronized(heartbeat)
        )

    def get_inactive_cameras(self, now_s: float) -> list[str]:
        """Return the cameras that have timed out or have never delivered a view."""
        active = self._get_active_heartbeats(now_s)
        return [name for name in self._heartbeats if name not in active]

    def get_unsynchronized_cameras(self, now_s: float) -> dict[str, float]:
        """Return the active cameras whose clocks are off, each with its lead over the reference in seconds."""
        return {
            name: heartbeat.clock_skew_s - (self._reference_skew_s or 0)
            for name, heartbeat in self._get_active_heartbeats(now_s).items()
            if not self._is_synchronized(heartbeat)
        }

    def _is_synchronized(self, heartbeat: _Heartbeat) -> bool:
        return self._reference_skew_s is None or abs(heartbeat.clock_skew_s - self._reference_skew_s) < MAX_VIEW_AGE_S

    def _get_active_heartbeats(self, now_s: float) -> dict[str, _Heartbeat]:
        return {
            name: heartbeat
            for name, heartbeat in self._heartbeats.items()
            if heartbeat is not None
            and now_s - heartbeat.arrival_time_s
            < max(MIN_CAMERA_TIMEOUT_S, CAMERA_TIMEOUT_PERIODS * heartbeat.period_s)
        }
