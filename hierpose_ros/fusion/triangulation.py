"""RANSAC triangulation of one person's joints (eq. 4), with a bone-length check."""

import numpy as np

from hierpose_ros.body.bones import BONES, UPPER_BONES
from hierpose_ros.body.skeleton import JOINT_COUNT
from hierpose_ros.geometry.linalg3 import (
    IDENTITY_MATRIX,
    Vector,
    add_matrices,
    add_vectors,
    apply_matrix,
    compute_direction,
    dot,
    invert_symmetric_matrix,
    load_vector,
    make_orthogonal_projector,
    reject_component,
    scale_matrix,
    scale_vector,
    store_vector,
    subtract_vectors,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

_MAX_INLIER_CHI2 = 9.0
_PRIOR_WEIGHT = 4.0  # 1/m². Selects the consensus that is nearest to the predicted position.
_MAX_DEPTH_SIGMA_M = 0.1  # Nearly parallel rays, as of two facing cameras, do not determine a point or a bone length.
_MAX_RELATIVE_LENGTH_ERROR = 0.3  # Beyond this, the keypoint at a limb bone's outer end is on something else.
_FIRST_LIMB_BONE = UPPER_BONES.start


@compile_kernel
def triangulate_joints(joints: Array, origins: Array, rays: Array, weights: Array, bone_lengths: Array) -> Array:
    """Triangulate `joints` (17, 3) in place, starting from their prediction. Return the mask (17,) of those solved.

    The V views have camera centers `origins` (V, 3), unit `rays` (V, 17, 3) and `weights` (V, 17) in 1/m². A joint
    keeps its prediction unless two inlier rays determine its depth.
    """
    predicted_joints = joints.copy()
    is_triangulated = np.zeros(JOINT_COUNT, np.bool_)
    for joint in range(JOINT_COUNT):
        prediction = load_vector(predicted_joints, joint)
        point, is_triangulated[joint] = _find_consensus_point(prediction, origins, rays[:, joint], weights[:, joint])
        store_vector(joints, joint, point)

    for bone in range(_FIRST_LIMB_BONE, len(BONES)):
        inner = BONES[bone, 0]
        outer = BONES[bone, 1]
        length = compute_direction(load_vector(joints, inner), load_vector(joints, outer))[1]
        if is_triangulated[outer] and abs(length / bone_lengths[bone] - 1) > _MAX_RELATIVE_LENGTH_ERROR:
            is_triangulated[outer] = False
            store_vector(joints, outer, load_vector(predicted_joints, outer))
    return is_triangulated


@compile_kernel
def _find_consensus_point(prediction: Vector, origins: Array, rays: Array, weights: Array) -> tuple[Vector, bool]:
    """Return the two-ray intersection of lowest truncated cost, and whether any has two inliers.

    There are few pairs of views, so they are enumerated instead of sampled.
    """
    best_point = prediction
    best_cost = np.inf
    has_consensus = False
    for first in range(len(origins)):
        for second in range(first):
            sine_squared = 1 - dot(load_vector(rays, first), load_vector(rays, second)) ** 2
            if 1 / weights[first] + 1 / weights[second] > sine_squared * _MAX_DEPTH_SIGMA_M**2:
                continue
            information = scale_matrix(IDENTITY_MATRIX, _PRIOR_WEIGHT)
            information_vector = scale_vector(prediction, _PRIOR_WEIGHT)
            for view in (first, second):
                ray = load_vector(rays, view)
                projected_origin = reject_component(load_vector(origins, view), ray)
                information = add_matrices(information, make_orthogonal_projector(ray), weights[view])
                information_vector = add_vectors(information_vector, projected_origin, weights[view])
            point = apply_matrix(invert_symmetric_matrix(information), information_vector)

            cost = 0.0
            inlier_count = 0
            outlier_count = 0
            for view in range(len(origins)):
                chi2 = _compute_ray_chi2(point, load_vector(origins, view), load_vector(rays, view), weights[view])
                cost += min(chi2, _MAX_INLIER_CHI2)
                inlier_count += 0 < chi2 < _MAX_INLIER_CHI2
                outlier_count += chi2 >= _MAX_INLIER_CHI2
            cost += _PRIOR_WEIGHT * compute_direction(point, prediction)[1] ** 2
            if inlier_count >= 2 and cost < best_cost:
                if outlier_count == 0:
                    return point, True
                best_point = point
                best_cost = cost
                has_consensus = True
    return best_point, has_consensus


@compile_kernel
def _compute_ray_chi2(point: Vector, origin: Vector, ray: Vector, weight: float) -> float:
    """Return the squared Mahalanobis distance from `point` to a ray."""
    residual = reject_component(subtract_vectors(point, origin), ray)
    return weight * dot(residual, residual)
