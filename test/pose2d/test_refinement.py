import numpy as np
from scenes import make_body, make_camera_pose, project_keypoints

from hierpose_ros.body.skeleton import ANKLES, LEFT_WRIST, pad_keypoint_boxes
from hierpose_ros.networks.keypoints import PoseEstimates
from hierpose_ros.pose2d.refinement import refine_keypoints
from hierpose_ros.records import MIN_VISIBLE_SCORE


def test_only_near_whole_bodies_on_which_the_networks_agree_are_refined():
    bodies = [make_body(5, -3), make_body(5, -1), make_body(5, 1), make_body(20, 9)]
    keypoints = project_keypoints(bodies, make_camera_pose())
    boxes = pad_keypoint_boxes(np.hstack([keypoints[..., :2].min(1), keypoints[..., :2].max(1)]))
    estimates = PoseEstimates.from_keypoints(keypoints)
    estimates.keypoints[0, LEFT_WRIST, 2] = 0.1
    estimates.keypoints[1, ANKLES, 2] = 0

    def run_second_network(image, requested_boxes, tilts):
        assert requested_boxes.tolist() == boxes[[0, 2]].tolist()
        return PoseEstimates.from_keypoints(keypoints[[0, 2]] + np.array([[[2, 0, 0]], [[60, 0, 0]]]))

    refine_keypoints(run_second_network, None, estimates, boxes, np.zeros(4))
    assert (estimates.keypoints - keypoints)[:, 0, 0].round().tolist() == [2, 0, 0, 0]
    assert np.flatnonzero(estimates.keypoints[0, :, 2] < MIN_VISIBLE_SCORE).tolist() == [LEFT_WRIST]
