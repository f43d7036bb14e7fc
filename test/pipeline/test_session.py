"""Both pipelines through a Session, on an in-memory source of synthetic keypoints."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import make_camera_ring, make_circular_walker, make_named_camera, project_keypoints

from hierpose_ros.body.skeleton import compute_mid_hip
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.pipeline.session import Session
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds

FPS = 20
FRAME_COUNT = 20
SETTINGS = Settings.from_flat({"ground.floor": 0})


class MemorySource:
    """A FrameSource over a list of frame sets."""

    def __init__(self, frame_sets):
        self._frame_sets = frame_sets
        self.sources = [SimpleNamespace(first_frame=frame) for frame in frame_sets[0]]
        self.time_offsets_ns = {frame.camera.name: 0 for frame in frame_sets[0]}
        self.masks = {}

    def __iter__(self):
        return iter(self._frame_sets)


def make_frame_sets(camera_count):
    """Return the frames of one walker in fixed cameras whose poses are on TF."""

    def make_frame(time, name, pose):
        camera = make_named_camera(name)
        keypoints = project_keypoints([make_circular_walker(time)], pose)
        return Frame(
            to_nanoseconds(1 + time), camera, None, keypoints, (StampedTransform("world", camera.frame, pose),)
        )

    poses = make_camera_ring(*(0, 90)[:camera_count])
    return [[make_frame(index / FPS, name, pose) for name, pose in poses.items()] for index in range(FRAME_COUNT)]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("camera_count", [1, 2])
def test_results_stay_aligned_with_their_frames_after_a_repeated_frame_set(camera_count, smooth):
    frame_sets = make_frame_sets(camera_count)
    frame_sets.insert(10, frame_sets[9])
    outputs = list(Session(MemorySource(frame_sets), SETTINGS).iterate_results(smooth=smooth))

    assert [index for index, (_, people) in enumerate(outputs) if people is None] == [10]
    del outputs[10]
    assert [people.stamp for _, people in outputs] == [frames[0].stamp for frames, _ in outputs]
    [person] = outputs[-1][1].people
    true_position = compute_mid_hip(make_circular_walker((FRAME_COUNT - 1) / FPS))
    assert np.linalg.norm(person.position - true_position) < 0.15


@pytest.mark.parametrize(
    ("camera_count", "expected_stages"),
    [(1, {"pose2d", "odometry", "ground", "lifting"}), (2, {"pose2d", "ground", "lifting", "fusion"})],
)
def test_statistics_list_the_stages_that_ran(camera_count, expected_stages):
    session = Session(MemorySource(make_frame_sets(camera_count)), SETTINGS)
    statistics = session.get_statistics(len(list(session.iterate_results())))
    assert set(statistics["stage_ms"]) == expected_stages
    assert statistics["odometry"] == "tf"


def test_a_rig_camera_without_a_pose_is_an_error_that_names_it():
    frame_sets = [[first, replace(second, transforms=())] for first, second in make_frame_sets(2)]
    with pytest.raises(HierposeError, match="'cam1' has no pose"):
        list(Session(MemorySource(frame_sets), SETTINGS).iterate_results())
