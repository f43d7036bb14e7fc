"""Baselines for lifting and odometry that use only OpenCV and SciPy."""

import cv2
import numpy as np
from scipy.optimize import minimize

from hierpose_ros.body.bones import LOWER_BONES, REST_LENGTHS, REST_POSE, UPPER_BONES
from hierpose_ros.body.limits import BEND_SIGN
from hierpose_ros.body.skeleton import LIMBS, MEAN_STATURE_M, TORSO
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import make_transform
from hierpose_ros.utils.arrays import Array

MIN_BEND_RAD = -0.17
MAX_BEND_RAD = 2.62


def lift_by_pnp_and_powell(keypoints: Array, camera: Camera) -> Array:
    """Lift (17, 3) keypoints as the monocular paper does: the torso by PnP, then eq. 16 for each limb by Powell.

    Returns (17, 3) joints in the optical frame.
    """
    pixels = keypoints[:, :2].copy()
    scores = keypoints[:, 2]
    model = MEAN_STATURE_M * REST_POSE
    rest_lengths = MEAN_STATURE_M * REST_LENGTHS
    _, rotation_vector, translation = cv2.solvePnP(
        model[TORSO], pixels[TORSO], camera.matrix, None, flags=cv2.SOLVEPNP_SQPNP
    )
    rotation = cv2.Rodrigues(rotation_vector)[0]
    joints = model @ rotation.T + translation.ravel()
    focal_lengths = np.array([camera.fx, camera.fy])
    principal_point = np.array([camera.cx, camera.cy])

    def compute_cost(parameters: Array, limb: int) -> float:
        points = parameters.reshape(2, 3)
        free_joints = LIMBS[limb, 1:]
        projections = points[:, :2] / points[:, 2:] * focal_lengths + principal_point
        residuals = np.linalg.norm(projections - pixels[free_joints], axis=1)
        bones = np.diff(np.vstack([joints[LIMBS[limb, 0]], points]), axis=0)
        lengths = np.linalg.norm(bones, axis=1)
        strains = np.abs(lengths / (rest_lengths[UPPER_BONES][limb], rest_lengths[LOWER_BONES][limb]) - 1)
        bend = np.arctan2(BEND_SIGN[limb] * rotation[:, 1] @ np.cross(*bones), bones[0] @ bones[1])
        bend_violation = max(MIN_BEND_RAD - bend, bend - MAX_BEND_RAD, 0) / (MAX_BEND_RAD - MIN_BEND_RAD)
        violations = np.r_[np.maximum(strains - 0.1, 0) / 0.2, bend_violation]
        return float(scores[free_joints] @ residuals + 20 * np.expm1(np.minimum(violations, 30)).sum())

    for limb, free_joints in enumerate(LIMBS[:, 1:]):
        solution = minimize(compute_cost, joints[free_joints].ravel(), (limb,), method="Powell")
        joints[free_joints] = solution.x.reshape(2, 3)
    return joints


class KltOdometry:
    """Frame-to-frame odometry from KLT tracks and the essential matrix, scaled by triangulated road points."""

    def __init__(self, camera: Camera, camera_height: float) -> None:
        self._camera = camera
        self._camera_height = camera_height
        self._gray: Array | None = None
        self._step_length = 0.0
        self.poses = [np.eye(4)]
        """Each frame's camera pose in the first frame's optical frame."""

    def track_image(self, image: Array) -> None:
        previous_gray = self._gray
        self._gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if previous_gray is None:
            return
        matrix = self._camera.matrix
        previous, current = self._track_corners(previous_gray, cv2.goodFeaturesToTrack(previous_gray, 1500, 0.01, 8))
        essential, inlier_mask = cv2.findEssentialMat(previous, current, matrix, cv2.RANSAC, 0.999, 0.5)
        _, rotation, direction, _ = cv2.recoverPose(essential[:3], previous, current, matrix, mask=inlier_mask)

        height, width = previous_gray.shape
        road_origin = np.float32([0.38 * width, 0.68 * height])
        road = previous_gray[int(road_origin[1]) :, int(road_origin[0]) : int(0.62 * width)]
        road_corners = cv2.goodFeaturesToTrack(road, 150, 0.005, 6) + road_origin
        previous, current = self._track_corners(previous_gray, road_corners)
        projections = matrix @ np.eye(3, 4), matrix @ np.hstack([rotation, direction])
        points = cv2.triangulatePoints(*projections, previous.T, current.T)
        points = points[:3] / points[3]
        step_length = self._camera_height / np.median(points[1] - points[2] * direction[1] / direction[2])
        if 0.05 < step_length < 4:
            self._step_length += (0.5 if self._step_length else 1) * (step_length - self._step_length)
        previous_from_current = make_transform(rotation.T, -self._step_length * rotation.T @ direction.ravel())
        self.poses.append(self.poses[-1] @ previous_from_current)

    def _track_corners(self, previous_gray: Array, corners: Array) -> tuple[Array, Array]:
        """Return the corners that optical flow finds again, in the previous and in the current image."""
        tracked, status, _ = cv2.calcOpticalFlowPyrLK(previous_gray, self._gray, corners, None)
        return corners[status > 0], tracked[status > 0]
