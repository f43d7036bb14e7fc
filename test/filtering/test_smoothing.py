import numpy as np
import pytest

from hierpose_ros.filtering.smoothing import TrackSegment, build_smoothness_diagonals, split_tracks


def split_letter_tracks(frames):
    """Split tracks whose items are letters. An upper-case letter is an observation."""
    return list(split_tracks(frames, str.isupper))


def test_track_is_split_at_frames_that_lack_it():
    segments = split_letter_tracks([{}, {7: "A"}, {7: "B"}, {}, {7: "C"}])
    assert segments == [TrackSegment(range(1, 3), ["A", "B"]), TrackSegment(range(4, 5), ["C"])]


def test_segment_keeps_inner_gaps_and_ends_at_its_last_observation():
    assert split_letter_tracks([{7: item} for item in "AbCde"]) == [TrackSegment(range(3), ["A", "b", "C"])]


def test_segment_without_observations_is_omitted():
    assert split_letter_tracks([{7: "a"}, {7: "b"}]) == []


def test_segments_are_ordered_by_track_key():
    segments = split_letter_tracks([{9: "A"}, {9: "B", 2: "C"}])
    assert [segment.items for segment in segments] == [["C"], ["A", "B"]]


@pytest.mark.parametrize("velocity_sigma", [np.inf, 0.5])
def test_smoothness_form_integrates_squared_acceleration_and_velocity(velocity_sigma):
    times = np.sort(np.r_[0, np.random.default_rng(0).uniform(0, 1, 200), 1])
    positions = 1 + 2 * times + 1.5 * times**2
    main, first, second = build_smoothness_diagonals(np.diff(times), velocity_sigma)
    off_diagonal = np.diag(first, 1) + np.diag(second, 2)
    form = np.diag(main) + off_diagonal + off_diagonal.T
    # Over [0, 1], the squared acceleration 3^2 integrates to 9 and the squared velocity (2 + 3 t)^2 to 13.
    assert positions @ form @ positions == pytest.approx(9 + 13 / velocity_sigma**2, rel=0.02)
