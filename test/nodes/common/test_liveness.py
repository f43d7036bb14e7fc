"""The camera liveness monitor, on a manual clock and without ROS."""

import pytest

from hierpose_ros.nodes.common.liveness import CameraLivenessMonitor
from hierpose_ros.utils.stamps import to_nanoseconds


def record_views(monitor, clock_offsets_s, frame_indices, period_s=0.1):
    """Deliver one view per camera and frame index, and return the reference cameras at the last index."""
    for frame_index in frame_indices:
        now_s = frame_index * period_s
        references = [
            name
            for name, offset_s in clock_offsets_s.items()
            if monitor.record_view(name, to_nanoseconds(now_s + offset_s), now_s)
        ]
    return references


def test_fusion_waits_only_for_a_view_that_is_due():
    monitor = CameraLivenessMonitor(["a", "b"])
    record_views(monitor, {"a": 0, "b": 0.06}, range(5))
    # The last view of b is stamped 0.46 s, so its next is due at 0.56 s.
    assert monitor.record_view("a", to_nanoseconds(0.5), 0.5)
    assert monitor.is_complete(to_nanoseconds(0.5), 0.5)
    assert monitor.record_view("a", to_nanoseconds(0.6), 0.6)
    assert not monitor.is_complete(to_nanoseconds(0.6), 0.6)


def test_next_camera_is_the_reference_while_the_first_has_timed_out():
    monitor = CameraLivenessMonitor(["a", "b"])
    assert record_views(monitor, {"a": 0, "b": 0}, range(5)) == ["a"]
    assert record_views(monitor, {"b": 0}, range(5, 11)) == ["b"]
    assert monitor.get_inactive_cameras(1.0) == ["a"]
    assert monitor.is_complete(to_nanoseconds(1.0), 1.0)
    assert record_views(monitor, {"a": 0, "b": 0}, [11]) == ["a"]
    assert monitor.get_inactive_cameras(1.1) == []


def test_timeout_scales_with_the_frame_period():
    monitor = CameraLivenessMonitor(["slow", "absent"])
    record_views(monitor, {"slow": 0}, range(3), period_s=1.0)
    assert monitor.get_inactive_cameras(4.9) == ["absent"]
    assert monitor.get_inactive_cameras(5.1) == ["slow", "absent"]


@pytest.mark.parametrize("offset_s", [7, -7])
def test_camera_that_disagrees_with_the_majority_clock_is_excluded(offset_s):
    monitor = CameraLivenessMonitor(["a", "b", "c"])
    assert record_views(monitor, {"a": offset_s, "b": 0, "c": 0}, range(5)) == ["b"]
    assert monitor.get_unsynchronized_cameras(0.4) == {"a": pytest.approx(offset_s)}
    assert monitor.is_complete(to_nanoseconds(0.4), 0.4)


def test_of_two_cameras_the_one_whose_clock_jumps_is_excluded():
    monitor = CameraLivenessMonitor(["a", "b"])
    record_views(monitor, {"a": 0, "b": 0}, range(5))
    assert record_views(monitor, {"a": 7, "b": 0}, range(5, 8)) == ["b"]
    assert list(monitor.get_unsynchronized_cameras(0.7)) == ["a"]
