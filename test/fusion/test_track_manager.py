"""Confirmation, merging and removal of fused tracks."""

import numpy as np
import pytest
from rig_simulator import CAMERA_PAIR, FPS, RigSimulator, compute_joint_errors, get_frame_at, get_published_ids
from scenes import make_body, make_circular_walker, make_walker, project_keypoints

from hierpose_ros.body.skeleton import JOINT_COUNT, LIMBS


def test_crossing_walkers_keep_their_ids():
    results = RigSimulator().run(
        lambda time_s: [make_walker(time_s, -2, 0.25, 0), make_walker(time_s, 2, -0.25, 180)], 3
    )
    assert get_published_ids(results) == {0, 1}
    ids_and_sides = {(person.id, np.sign(person.position[1])) for result in results for person in result.people}
    assert len(ids_and_sides) == 2


def test_child_entering_a_second_view_is_not_duplicated():
    def child_at(time_s):
        return make_circular_walker(time_s, stature=1.2)

    def occlude_cam1(name, time_s, keypoints):
        return keypoints[:0] if name == "cam1" and time_s <= 2 else keypoints

    results = RigSimulator().run(lambda time_s: [child_at(time_s)], 4, occlude_cam1)
    assert get_published_ids(results) == {0}
    assert compute_joint_errors(results, child_at, start_s=2.5).mean() < 0.05


def test_unobserved_track_coasts_for_two_seconds():
    results = RigSimulator().run(lambda time_s: [make_body(0, 0)] if time_s < 1 else [], 4)
    (person,) = get_frame_at(results, 2.8).people
    assert not person.observed
    assert person.boxes.keys() == CAMERA_PAIR.keys()
    assert get_frame_at(results, 3.1).people == ()


@pytest.mark.parametrize(("camera_names", "expected_delay_s"), [({"cam0", "cam1"}, 0.0), ({"cam0"}, 0.3)])
def test_new_track_is_confirmed_immediately_only_with_two_views(camera_names, expected_delay_s):
    def occlude_other_cameras(name, _time_s, keypoints):
        return keypoints if name in camera_names else keypoints[:0]

    results = RigSimulator().run(lambda time_s: [make_body(0, 0)] if time_s >= 1 else [], 2, occlude_other_cameras)
    first_frame_index = next(index for index, result in enumerate(results) if result.people)
    assert first_frame_index / FPS - 1 == pytest.approx(expected_delay_s, abs=1.5 / FPS)


@pytest.mark.parametrize(
    ("initial_duration_s", "final_offset_px"),
    [
        pytest.param(0.2, 8, id="rays miss in the first frame"),
        pytest.param(0.45, 15, id="rays miss for longer than confirmation takes"),
        pytest.param(0, 17, id="lasting offset"),
    ],
)
def test_person_with_offset_keypoints_in_one_view_is_published_once(initial_duration_s, final_offset_px):
    def offset_cam1(name, time_s, keypoints):
        if name == "cam1":
            keypoints[..., 1] += 26 if time_s < initial_duration_s else final_offset_px
        return keypoints

    results = RigSimulator().run(lambda _: [make_body(0, 0, stature=1.4)], 1.3, offset_cam1)
    assert get_published_ids(results) == {0}
    assert results[-1].people[0].boxes.keys() == CAMERA_PAIR.keys()


def test_single_limb_in_another_view_does_not_determine_the_range():
    body = make_body(0, 0)
    camera_position = CAMERA_PAIR["cam0"][:3, 3]
    # In cam0, this smaller and nearer body has the same keypoints.
    fragment = project_keypoints([camera_position + 0.8 * (body - camera_position)], CAMERA_PAIR["cam1"])
    fragment[:, np.delete(range(JOINT_COUNT), LIMBS[2])] = 0

    results = RigSimulator().run(
        lambda _: [body], 1, lambda name, _, keypoints: fragment if name == "cam1" else keypoints
    )
    (person,) = results[-1].people
    assert person.boxes.keys() == {"cam0"}
    assert person.height == pytest.approx(1.72, abs=0.1)


def test_deleted_duplicate_returns_its_id_under_a_head_count():
    def bodies_at(time_s):
        return [make_body(0, 0), make_body(-1.5, 1.5)] if time_s > 2 else [make_body(0, 0)]

    def displace_cam1(name, time_s, keypoints):
        if name == "cam1" and time_s < 0.6:
            keypoints[..., 0] += 150 * min(2 - time_s / 0.3, 1)
        return keypoints

    results = RigSimulator(fusion__head_count=2).run(bodies_at, 2.5, displace_cam1)
    assert [len(get_frame_at(results, time_s).people) for time_s in (0.2, 1.9, 2.4)] == [2, 1, 2]
    assert get_published_ids(results) == {0, 1}
