"""The scoring functions, on outputs whose errors are known by construction."""

import numpy as np
import pytest
from conftest import require_module
from scenes import CAMERA, make_body, make_camera_pose
from scipy.spatial.transform import Rotation

from benchmarks.kitti_scores import Label, score_distances, score_ellipse_coverage, score_visible_recall
from benchmarks.odometry_scores import compute_drift
from benchmarks.scores import score_multi_view, score_single_view
from benchmarks.tracking_scores import TrackingTruth, score_tracking
from hierpose_ros.body.skeleton import LIMB_JOINTS, compute_mid_hip
from hierpose_ros.geometry.transforms import invert_transform, transform_points

WORLD_FROM_CAMERA = make_camera_pose()
BODY = make_body(6, 0)
BOX = np.array([100.0, 100.0, 140.0, 200.0])


def make_lines(people_by_frame):
    return [
        {"frame": index, "cameras": {"cam0": WORLD_FROM_CAMERA}, "people": people}
        for index, people in enumerate(people_by_frame)
    ]


def make_label(distance, *, frame=0, occlusion=0, box=BOX):
    """Return a label on the ground, straight ahead of the camera."""
    return Label(frame, 0, occlusion, box, 1.7, np.array([0, 1.65, distance]), np.array([0, 0, -1]))


def make_person(x=10.0, y=0.0, *, person_id=0, sigmas=(1.0, 0.1, 0.1), box=BOX):
    covariance = np.diag(np.square(sigmas))
    return {"id": person_id, "boxes": {"cam0": box}, "position": [x, y, 0.9], "position_covariance": covariance}


def test_a_range_error_counts_as_root_error_in_one_view_and_as_mpjpe_in_several():
    lines = make_lines([[{"id": 0, "joints": BODY + np.array([0.3, 0, 0])}]])
    truth = BODY[None, None, LIMB_JOINTS]
    single = score_single_view(lines, transform_points(invert_transform(WORLD_FROM_CAMERA), truth), CAMERA)
    assert (single.mpjpe, single.root_error, single.pcp) == pytest.approx((0, 300, 100), abs=1e-6)
    multi = score_multi_view(lines, truth)
    assert (multi.mpjpe, multi.root_error, multi.pcp) == pytest.approx((300, 300, 0), abs=1e-6)


def test_procrustes_alignment_removes_rotation_and_scale():
    root = compute_mid_hip(BODY)
    estimate = root + 1.1 * Rotation.from_euler("z", 30, degrees=True).apply(BODY - root)
    scores = score_multi_view(make_lines([[{"id": 0, "joints": estimate}]]), BODY[None, None, LIMB_JOINTS])
    assert scores.mpjpe > 50
    assert scores.pa_mpjpe == pytest.approx(0, abs=1e-6)


def test_a_missed_actor_fails_pcp_and_a_switch_counts_across_unlabelled_frames():
    truth = np.tile(BODY[LIMB_JOINTS], (4, 1, 1, 1))
    truth[1] = np.nan
    lines = make_lines([[{"id": 0, "joints": BODY}], [], [{"id": 1, "joints": BODY}], []])
    scores = score_multi_view(lines, truth)
    assert (scores.recall, scores.pcp, scores.switches) == pytest.approx((2 / 3, 200 / 3, 1))


def test_distance_recall_ignores_small_labels_and_frames_that_were_not_run():
    small_box = np.array([300.0, 100.0, 310.0, 120.0])
    labels = [make_label(10), make_label(60, box=small_box), make_label(10, frame=1), make_label(10, frame=2)]
    scores = score_distances(make_lines([[make_person(x=10.5)], []]), labels)
    assert (scores.error, scores.recall, scores.median_sigma) == pytest.approx((0.5, 0.5, 1.0))


def test_visible_recall_counts_only_unoccluded_labels_within_25_m():
    labels = [make_label(10), make_label(10, frame=1), make_label(10, frame=2, occlusion=1), make_label(26, frame=3)]
    person = {"id": 0, "boxes": {"cam0": BOX + np.array([0, 0, 0, -60])}}  # IoU 0.4.
    assert score_visible_recall(make_lines([[person], [], [], []]), labels) == 0.5


@pytest.mark.parametrize(
    ("x", "y", "expected_coverage"), [(12.4, 0, 1), (12.5, 0, 0), (10, 0.34, 1), (10, 0.35, 0), (12, 0.25, 0)]
)
def test_the_ellipse_includes_the_labels_own_error(x, y, expected_coverage):
    """Its semi-axes are 2.448 times hypot(sigma, 0.1 m): 2.46 m in range and 0.346 m laterally."""
    bands = score_ellipse_coverage(make_lines([[make_person(x, y)]]), [make_label(10)])
    assert bands["middle"].coverage == expected_coverage
    assert np.isnan([bands["near"].coverage, bands["far"].coverage]).all()


def test_hota_halves_association_accuracy_for_one_switch_and_ignores_distractors():
    require_module("trackeval")
    distractor_box = BOX + 200
    truth = TrackingTruth(
        frames=np.array([0, 1, 2, 3, 0]),
        ids=np.array([7, 7, 7, 7, 8]),
        boxes=np.array([BOX] * 4 + [distractor_box]),
        is_scored=np.array([True] * 4 + [False]),
        is_ignore_region=np.zeros(5, bool),
    )
    lines = make_lines([[{"id": person_id, "boxes": {"cam0": BOX}}] for person_id in (1, 1, 2, 2)])
    lines[0]["people"].append({"id": 3, "boxes": {"cam0": distractor_box}})
    scores = score_tracking(lines, truth)
    assert (scores.switches, scores.false_positives, scores.false_negatives) == (1, 0, 0)
    assert (scores.association_accuracy, scores.hota) == pytest.approx((50, 100 * np.sqrt(0.5)))


def test_drift_aligns_only_the_first_pose():
    true_poses = np.array([make_camera_pose(x=x) for x in range(11)])
    poses = np.array([make_camera_pose(x=5, y=1.02 * y, yaw=90) for y in range(11)])
    assert compute_drift(poses, true_poses) == pytest.approx(2)
