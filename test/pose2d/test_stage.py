from concurrent.futures import wait

import numpy as np
import pytest
from fake_inference import FakeInference, Figure
from scenes import CAMERA, make_body, make_camera_pose, project_keypoints

from hierpose_ros.config import Settings
from hierpose_ros.pose2d.stage import Pose2DStage
from hierpose_ros.records import Frame


def make_zigzag_figure(frame_index, **options):
    x = 200 + 5 * abs(frame_index % 18 - 9) + 3 * frame_index
    return Figure((x, 100, x + 60, 260), **options)


def count_people(results):
    return [len(people) for people in results]


def test_people_are_followed_between_detections_under_a_panning_camera():
    scene = FakeInference(lambda index: [make_zigzag_figure(index)], pan_px=4)
    results = scene.track_frames(40)
    assert scene.detected_frames == list(range(0, 40, 6))
    for index, (person,) in enumerate(results):
        assert (person.id, person.observed) == (0, True)
        assert np.abs(person.box - make_zigzag_figure(index).box).max() < 3


def test_the_refined_box_follows_a_person_without_texture():
    def make_figure(index):
        return make_zigzag_figure(index, is_textured=False)

    scene = FakeInference(lambda index: [make_figure(index)], settings={"pose2d.detector_period": 0.6})
    results = scene.track_frames(18)
    errors = [abs(person.box[0] - make_figure(index).box[0]) for index, (person,) in enumerate(results)]
    assert max(errors) < 20  # The person turns around, and moves 64 px.


def test_a_confident_person_is_published_at_the_first_detection_with_keypoints():
    results = FakeInference(lambda index: [Figure((100, 100, 120, 150))] * (index >= 5)).track_frames(10)
    assert count_people(results) == [0] * 6 + [1] * 4
    assert results[6][0].scores.all()


def test_a_probable_person_triggers_an_early_detection_and_a_false_positive_is_never_published():
    def figures_at(index):
        person = make_zigzag_figure(index, detector_score=0.72, person_score=0.72)
        return [person] * (index >= 10) + [Figure((20, 50, 60, 150), 0.72, 0.72)] * (index == 26)

    scene = FakeInference(figures_at)
    assert count_people(scene.track_frames(36)) == [0] * 14 + [1] * 22
    assert scene.detected_frames[:4] == [0, 6, 12, 14]


@pytest.mark.parametrize(("person_score", "expected_count"), [(0.95, 1), (0.1, 0)])
def test_a_low_score_detection_is_verified_by_the_keypoint_network(person_score, expected_count):
    scene = FakeInference(lambda index: [make_zigzag_figure(index, detector_score=0.4, person_score=person_score)])
    assert len(scene.track_frames(30)[-1]) == expected_count


def test_a_person_whom_the_detector_misses_stays_observed_through_the_keypoint_network():
    scene = FakeInference(lambda index: [make_zigzag_figure(index, detector_score=0.9 * (not 10 < index < 20))])
    assert [(person.id, person.observed) for (person,) in scene.track_frames(30)] == [(0, True)] * 30


def test_a_person_whom_both_networks_miss_once_does_not_blink_out():
    results = FakeInference(lambda index: [make_zigzag_figure(index)] * (index != 12)).track_frames(30)
    assert [person.id for (person,) in results] == [0] * 30
    assert not results[12][0].observed


def test_a_second_box_on_one_body_starts_no_track():
    class DoubleDetections(FakeInference):
        def detect(self, image):
            detections = super().detect(image)
            upper_half = detections[np.array([0])]
            upper_half.boxes[:, 3] -= 85
            upper_half.scores[:] = 0.8
            return detections.concatenate(upper_half)

    assert count_people(DoubleDetections(lambda index: [make_zigzag_figure(index)]).track_frames(20)) == [1] * 20


def test_near_people_get_keypoints_more_often_and_nobody_waits_long():
    boxes = [(20, 40, 120, 340), *((150 + 60 * index, 150, 180 + 60 * index, 210) for index in range(5))]
    scene = FakeInference(lambda _: list(map(Figure, boxes)), settings={"pose2d.keypoints_a_frame": 2})
    results = scene.track_frames(61)
    heights = np.array(scene.crop_heights[6:])
    assert len(heights) <= 2 * 60
    assert (heights == 300).sum() > 2 * (heights == 60).sum() / 5
    for row in range(6):
        measured_frames = [index for index, people in enumerate(results) if people[row].scores.any()]
        assert np.diff([*measured_frames, 60]).max() <= 13


def test_a_crowded_rig_camera_measures_a_person_only_when_an_uncrowded_one_does():
    def list_measured_frames(other_count, first_frame, first_id):
        others = [Figure((200 + 70 * index, 50, 250 + 70 * index, 200)) for index in range(other_count)]
        figures = [Figure((100, 50, 125, 125)), *others]
        scene = FakeInference(
            lambda index: figures * (index >= first_frame),
            settings={"pose2d.keypoints_a_frame": 1},
            is_synchronized=True,
            first_id=first_id,
        )
        results = scene.track_frames(60)
        return {index for index in range(20, 60) if results[index][0].scores.any()}

    crowded_frames = list_measured_frames(4, first_frame=0, first_id=1)
    uncrowded_frames = list_measured_frames(1, first_frame=7, first_id=2)
    assert len(crowded_frames) >= 3
    assert crowded_frames < uncrowded_frames
    assert len(uncrowded_frames) < 20


def test_a_mask_hides_a_poster():
    mask = np.zeros((36, 64), bool)
    mask[:, :15] = True
    scene = FakeInference(lambda index: [Figure((20, 100, 80, 260)), make_zigzag_figure(index)], mask=mask)
    (person,) = scene.track_frames(10)[-1]
    assert person.box[0] == pytest.approx(make_zigzag_figure(9).box[0], abs=3)


def test_a_slow_live_detector_blocks_no_frame_and_its_boxes_are_propagated():
    def figures_at(index):
        return [make_zigzag_figure(index)] + [Figure((20 + 4 * index, 270, 50 + 4 * index, 350))] * (index >= 5)

    scene = FakeInference(figures_at, is_live=True)
    scene.track_frame(0)
    scene.may_detect.clear()
    for index in range(1, 15):
        assert [person.id for person in scene.track_frame(index)] == [0]
    scene.may_detect.set()
    wait([scene.stage._scheduler._pending])
    people = scene.track_frame(15)
    assert scene.detected_frames == [0, 6]
    assert np.abs(np.array([person.box for person in people]) - [figure.box for figure in figures_at(15)]).max() < 4


def test_the_nearest_of_too_many_people_are_kept():
    crowd = [make_body(10 + 3 * (index // 20), (index % 20 - 9.5) * 0.7) for index in range(260)]
    keypoints = project_keypoints(crowd[::-1], make_camera_pose())
    stage = Pose2DStage(Settings(), None)
    people = stage.track_people(Frame(0, CAMERA, None, keypoints)).people
    assert (len(people), stage.omitted_count) == (200, 60)
    assert np.array_equal([person.keypoints for person in people], keypoints[60:, :, :2])
