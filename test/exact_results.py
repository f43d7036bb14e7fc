"""Monocular results with exact 3D joints, as input for the tests of rig calibration."""

import numpy as np
from scenes import make_circular_walker, make_named_camera, project_keypoints

from hierpose_ros.body.skeleton import MEAN_STATURE_M, compute_mid_hip
from hierpose_ros.records import People2D, People3D, Person2D, Person3D, View
from hierpose_ros.utils.stamps import to_nanoseconds

FPS = 20


def make_exact_results(pose, frame_count, *, name="cam0", person_count=1, time_offset_s=0.0):
    """Return one camera's People3D of circular walkers. Its stamps plus `time_offset_s` are the true times."""
    camera = make_named_camera(name)
    results = []
    for frame_index in range(frame_count):
        stamp = to_nanoseconds(frame_index / FPS)
        people_2d = []
        people_3d = []
        for index in range(person_count):
            joints = make_circular_walker(frame_index / FPS + time_offset_s, 2 * index, stature=MEAN_STATURE_M)
            (keypoints,) = project_keypoints([joints], pose, camera)
            people_2d.append(Person2D(index, 1.0, True, np.zeros(4), keypoints[:, :2], keypoints[:, 2], np.zeros(0)))
            people_3d.append(_make_person_3d(index, joints))
        view = View(pose, People2D(stamp, camera, tuple(people_2d)))
        results.append(People3D(stamp, "world", tuple(people_3d), (view,), None))
    return results


def _make_person_3d(person_id, joints):
    return Person3D(
        id=person_id,
        confidence=1.0,
        observed=True,
        position=compute_mid_hip(joints),
        position_covariance=np.zeros((3, 3)),
        velocity=np.zeros(3),
        velocity_covariance=np.zeros((3, 3)),
        heading=0.0,
        height=MEAN_STATURE_M,
        joints=joints,
        joint_covariances=np.zeros((17, 3, 3)),
        boxes={},
    )
