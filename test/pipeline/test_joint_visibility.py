import json

import numpy as np
from scenes import (
    make_body,
    make_camera_pose,
    make_camera_ring,
    make_named_camera,
    project_keypoints,
    run_monocular_pipeline,
)

from hierpose_ros.body.skeleton import ANKLES, LEFT_WRIST, RIGHT_WRIST
from hierpose_ros.config import Settings
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.writers.people_jsonl import format_people_line
from hierpose_ros.pipeline.multi_camera import MultiCameraPipeline
from hierpose_ros.records import Frame


def list_hidden_joints(people):
    """Return, for each person of the people.jsonl line, the joints that are not `joint_visible`."""
    line = json.loads(format_people_line(0, people.stamp, people))
    return [np.flatnonzero(np.logical_not(person["joint_visible"])).tolist() for person in line["people"]]


def test_inferred_and_missing_joints_are_not_visible():
    def hide_joints(frame_index, keypoints):
        keypoints[0, ANKLES, 2] = 0
        keypoints[1, LEFT_WRIST, 2] = 0.2
        return keypoints

    results = run_monocular_pipeline(
        lambda _: [make_body(6, 1), make_body(6, -1)], make_camera_pose(), 3, edit=hide_joints
    )
    assert list_hidden_joints(results[-1].people) == [[15, 16], [LEFT_WRIST]]


def test_a_joint_is_visible_if_any_camera_of_a_rig_measures_it():
    poses = make_camera_ring(0, 90)
    hidden_joints = {"cam0": [LEFT_WRIST, RIGHT_WRIST], "cam1": [RIGHT_WRIST]}
    pipeline = MultiCameraPipeline(Settings.from_flat({"ground.floor": 0}), dict.fromkeys(poses, 0))
    for frame_index in range(10):
        frames = []
        for name, pose in poses.items():
            camera = make_named_camera(name)
            keypoints = project_keypoints([make_body(0, 0)], pose)
            keypoints[0, hidden_joints[name], 2] = 0
            transforms = (StampedTransform("world", camera.frame, pose),)
            frames.append(Frame((1 + frame_index) * 10**8, camera, None, keypoints, transforms))
        result = pipeline.process(frames)
    assert list_hidden_joints(result.people) == [[RIGHT_WRIST]]
