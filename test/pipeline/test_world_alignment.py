import numpy as np
import pytest
from scenes import make_camera_pose, make_walker, run_monocular_pipeline

from hierpose_ros.config import Settings
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.pipeline.base import PipelineResult
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.pipeline.world_alignment import merge_world_epochs
from hierpose_ros.records import CameraMotion


def test_merged_epochs_keep_each_relative_motion_and_the_last_world():
    poses = [make_camera_pose(x, pitch=pitch) for x, pitch in ((0, 0), (1, 0), (1, 20), (2, 20))]
    motions = [CameraMotion(index, "camera", "odom", pose, index // 2) for index, pose in enumerate(poses)]
    merged = merge_world_epochs(motions)
    first, second, third, last = (motion.world_from_camera for motion in merged)
    assert {motion.world_epoch for motion in merged} == {1}
    assert invert_transform(first) @ second == pytest.approx(invert_transform(poses[0]) @ poses[1])
    assert np.array([second, third, last]) == pytest.approx(np.array([poses[2], poses[2], poses[3]]))


def test_smoothing_gives_a_pitched_camera_one_level_world_from_the_first_frame():
    pipeline = MonocularPipeline(Settings.from_flat({"ground.camera_height": 2.6}))
    pose = make_camera_pose(height=2.6, pitch=25)
    causal = run_monocular_pipeline(
        lambda time: [make_walker(time, 8, -2, 135)], pose, 35, on_tf=False, pipeline=pipeline
    )
    smoothed = list(pipeline.smooth([PipelineResult(result.people, result).compact() for result in causal]))
    assert len({result.people.world_epoch for result in causal}) == 2
    assert len({people.world_epoch for people in smoothed}) == 1
    assert [people.people[0].position[2] for people in smoothed] == pytest.approx([0.86] * 35, abs=0.2)
