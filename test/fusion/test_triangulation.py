"""RANSAC triangulation and its bone-length check."""

import numpy as np
from scenes import make_body, make_camera_ring

from hierpose_ros.body.bones import REST_LENGTHS
from hierpose_ros.body.skeleton import JOINT_COUNT, LEFT_ANKLE, LEFT_KNEE, LEFT_SHOULDER, LEFT_WRIST
from hierpose_ros.fusion.triangulation import triangulate_joints
from hierpose_ros.utils.arrays import normalize_vectors


def test_outlier_ray_and_impossible_bone_are_rejected():
    body = make_body(0, 0)
    origins = np.array([pose[:3, 3] for pose in make_camera_ring(0, 90, 200).values()])
    ray_targets = np.tile(body, (3, 1, 1))
    ray_targets[0, LEFT_KNEE] += (0, 0.3, 0.3)
    ray_targets[:, LEFT_WRIST] += (0, 0, -0.6)
    rays = normalize_vectors(ray_targets - origins[:, None])
    weights = np.full((3, JOINT_COUNT), 0.02**-2)
    joints = body + 0.05

    is_triangulated = triangulate_joints(joints, origins, rays, weights, 1.72 * REST_LENGTHS)

    assert np.flatnonzero(~is_triangulated).tolist() == [LEFT_WRIST]
    assert np.allclose(joints[is_triangulated], body[is_triangulated], atol=0.002)


def test_joint_near_the_baseline_keeps_its_prediction():
    body = make_body(0, 0)
    origins = body[LEFT_SHOULDER] + np.array([[4, 0, 0.1], [-4, 0, 0.1]])
    rays = normalize_vectors(body - origins[:, None])
    joints = body + 0.02

    is_triangulated = triangulate_joints(
        joints, origins, rays, np.full((2, JOINT_COUNT), 0.02**-2), 1.72 * REST_LENGTHS
    )

    assert is_triangulated[[LEFT_SHOULDER, LEFT_ANKLE]].tolist() == [False, True]
    assert np.allclose(joints[LEFT_SHOULDER], body[LEFT_SHOULDER] + 0.02)
