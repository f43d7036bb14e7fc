import numpy as np
from scenes import CAMERA, make_body, make_camera_pose, project_keypoints

from hierpose_ros.body.skeleton import LEFT_SHOULDER
from hierpose_ros.pose2d.detections import create_detections, find_duplicate_poses, split_keypoints

IMAGE_SIZE = (CAMERA.width, CAMERA.height)


def test_keypoints_on_the_neighbor_are_the_duplicate():
    near, far = project_keypoints([make_body(5, 0), make_body(9, 0.3)], make_camera_pose())
    boxes = create_detections(np.array([near, far]), IMAGE_SIZE).boxes
    assert find_duplicate_poses(boxes, *split_keypoints(np.array([near, near])), np.zeros(2)).tolist() == [False, True]
    assert not find_duplicate_poses(boxes, *split_keypoints(np.array([near, far])), np.zeros(2)).any()


def test_a_non_finite_keypoint_is_missing():
    keypoints = project_keypoints([make_body(5, 0)], make_camera_pose())
    keypoints[0, 7, 0] = np.nan
    detections = create_detections(keypoints, IMAGE_SIZE)
    assert np.flatnonzero(detections.scores[0] == 0).tolist() == [7]
    assert np.isfinite(detections.boxes).all()


def test_a_person_seen_from_the_chest_up_is_kept():
    keypoints = project_keypoints([make_body(2, 0)], make_camera_pose())
    keypoints[0, LEFT_SHOULDER + 2 :] = 0
    assert np.count_nonzero(create_detections(keypoints, IMAGE_SIZE).scores) == 7
