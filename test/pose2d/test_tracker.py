from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scenes import CAMERA, make_body, make_camera_pose, make_walker, project_keypoints
from scipy.spatial.transform import Rotation

from hierpose_ros.pose2d.detections import create_detections
from hierpose_ros.pose2d.flow import FlowResult
from hierpose_ros.pose2d.track import TrackState
from hierpose_ros.pose2d.tracker import Tracker2D
from hierpose_ros.pose2d.tracklets import merge_tracklets
from hierpose_ros.records import People2D
from hierpose_ros.utils.stamps import to_nanoseconds

IMAGE_SIZE = (CAMERA.width, CAMERA.height)


def run_tracker(bodies_at, frame_count, shirts_at=None):
    """Track projected keypoints at 10 Hz. Return each frame's people, and each frame's track states."""
    tracker = Tracker2D(count(), max_age_s=2.0)
    results = []
    states = []
    for frame_index in range(frame_count):
        time = frame_index / 10
        detections = create_detections(project_keypoints(bodies_at(time), make_camera_pose()), IMAGE_SIZE)
        if shirts_at:
            detections = replace(detections, clothing=np.eye(2)[shirts_at(time)])
        tracker.predict_tracks(0.1, FlowResult.create_unknown(len(tracker.tracks)))
        tracker.update_tracks(detections)
        tracker.confirm_tracks(is_immediate=False)
        tracker.update_states(IMAGE_SIZE)
        results.append(tracker.get_people(IMAGE_SIZE))
        states.append([track.state for track in tracker.tracks])
    return results, states


def test_a_missed_track_coasts_then_is_lost_then_is_removed():
    results, states = run_tracker(lambda time: [make_body(8, 0)] * (time < 1), 40)
    assert [states[index] for index in (9, 10, 20, 39)] == [
        [TrackState.CONFIRMED],
        [TrackState.OCCLUDED],
        [TrackState.LOST],
        [],
    ]
    assert [len(results[index]) for index in (9, 10, 20)] == [1, 1, 0]


def test_an_id_lasts_two_seconds_behind_another_person_and_is_marked_unobserved():
    def bodies_at(time):
        far_body = make_walker(time, 12, -1.25, 90, speed=0.35)
        return [make_body(4, 0)] if 2.55 < time < 4.55 else [make_body(4, 0), far_body]

    results, _ = run_tracker(bodies_at, 50)
    assert {person.id for people in results for person in people} == {0, 1}
    hidden_person = results[40][1]
    assert not hidden_person.observed
    assert not hidden_person.scores.any()


def test_clothing_re_identifies_two_people_who_swapped_positions_unseen():
    results, _ = run_tracker(
        lambda time: [] if 1 <= time < 2 else [make_body(8, 0.3), make_body(8, -0.3)],
        22,
        lambda time: [0, 1] if time < 1 else [] if time < 2 else [1, 0],
    )
    before, after = ([person.box[0] for person in results[index]] for index in (9, 21))
    assert after == pytest.approx(before[::-1], abs=5)


def test_an_id_is_not_reused():
    results, _ = run_tracker(lambda time: [] if 0.5 < time < 4 else [make_body(8, 0)], 45)
    assert [results[3][0].id, results[-1][0].id] == [0, 1]


@pytest.mark.parametrize(("later_shirt", "expected_ids"), [(0, {0}), (1, {0, 1})])
def test_tracklets_merge_across_a_long_gap_if_motion_and_clothing_agree(later_shirt, expected_ids):
    results, _ = run_tracker(
        lambda time: [make_walker(time, 9, -4, 90, speed=1)] * (not 2 < time < 5.5),
        75,
        lambda time: [] if 2 < time < 5.5 else [later_shirt * (time > 2)],
    )
    frames = [People2D(to_nanoseconds(index / 10), CAMERA, people) for index, people in enumerate(results)]
    assert {person.id for frame in frames for person in frame.people} == {0, 1}
    assert {person.id for frame in merge_tracklets(frames) for person in frame.people} == expected_ids


def test_a_fall_keeps_its_id():
    def bodies_at(time):
        angle = np.pi / 2 * np.clip((time - 1) / 1.0, 0, 1) ** 1.5
        return [Rotation.from_rotvec([angle, 0, 0]).apply(make_body(5, 0))]

    results, _ = run_tracker(bodies_at, 30)
    assert [[person.id for person in people] for people in results] == [[0]] * 30
