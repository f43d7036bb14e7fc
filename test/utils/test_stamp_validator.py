from functools import partial

import pytest

from hierpose_ros.utils.stamps import StampValidator, to_nanoseconds


def test_repeated_and_reordered_stamps_are_rejected_and_a_time_jump_resets():
    validator = StampValidator()
    reset_times = []
    accepted_times = [
        time
        for time in (10.0, 10.1, 10.1, 10.05, 10.2, 3.0, 3.1, 60.0)
        if validator.accept_stamp(to_nanoseconds(time), partial(reset_times.append, time))
    ]
    assert accepted_times == [10.0, 10.1, 10.2, 3.0, 3.1, 60.0]
    assert reset_times == [3.0, 60.0]


def validate_times(times):
    """Return the accepted times, and those that caused a reset."""
    validator = StampValidator(skip_outliers=True)
    reset_times = []
    accepted_times = [
        time for time in times if validator.accept_stamp(to_nanoseconds(time), partial(reset_times.append, time))
    ]
    return accepted_times, reset_times


@pytest.mark.parametrize("outlier", [1.0, 98.0, 103.0, 1e6])
def test_one_outlier_stamp_is_skipped_and_resets_nothing(outlier):
    assert validate_times([100.0, 100.1, outlier, 100.3, 100.4]) == ([100.0, 100.1, 100.3, 100.4], [])


def test_slightly_late_stamp_resets_nothing():
    times = [100 + index / 30 for index in range(60)]
    times[10] += 0.9
    accepted_times, reset_times = validate_times(times)
    assert not reset_times
    assert accepted_times == sorted(accepted_times)
    assert accepted_times[-20:] == times[-20:]


def test_second_stamp_confirms_a_time_jump():
    assert validate_times([100.0, 100.1, 3.0, 3.1, 3.2]) == ([100.0, 100.1, 3.1, 3.2], [3.1])


def test_time_lapse_loses_no_frames():
    assert validate_times([60.0, 120.0, 180.0])[0] == [60.0, 120.0, 180.0]
