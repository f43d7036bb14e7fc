"""Poses of unit stature from one camera's keypoints: a prediction, refined by the hierarchical solver."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hierpose_ros.body import skeleton
from hierpose_ros.body.cost_terms import PoseProblem
from hierpose_ros.body.skeleton import ANKLES, LIMB_JOINTS, SHOULDERS
from hierpose_ros.body.solver import compute_joint_covariances, solve_poses
from hierpose_ros.config import LiftingSettings
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.lifting.build import LengthMeasurements, measure_bone_lengths
from hierpose_ros.lifting.geometric_initialization import predict_pose_hypotheses
from hierpose_ros.lifting.joint_filter import JointFilter
from hierpose_ros.lifting.placement import RootMeasurements
from hierpose_ros.lifting.prior import PosePrediction, PosePrior, make_initial_hidden_state
from hierpose_ros.lifting.virtual_camera import MAX_INTERVAL_S, UNKNOWN_UP_SIGMA_RAD, VirtualCamera
from hierpose_ros.utils.arrays import Array, Table, compute_norm, dot, normalize_vectors

_OCCLUSION_DEPTH_SCALE = 0.1  # In statures: the unit of depth in eq. 19, about the thickness of the torso.
_BONE_LENGTH_SIGMA = 0.05  # Relative.
_ANGLE_LIMIT_SIGMA_RAD = 0.2  # The limits are soft, because real joints exceed Table II.
_MIN_POSE_SIGMA = 0.02  # In statures: the error of the previous pose, however recent it is.
_CAMERA_ORIENTATION_SIGMA_RAD = 0.003
_BODY_AXIS_TILT_SIGMA_RAD = 0.3  # Between the vertical and the axis from the ankles to the shoulders.
_MIN_STANDING_SHOULDER_HEIGHT = 0.7  # In statures, above the ankles.


@dataclass(frozen=True)
class SolverInputs(Table):
    """The arrays of N people's `PoseProblem`, relative to each predicted mid-hip, in world axes and in statures."""

    origins: Array
    rays: Array
    ray_weights: Array
    prior_means: Array
    prior_information: Array


@dataclass(frozen=True)
class PoseFit(Table):
    """N people's solved poses, with the inputs that produced them and the root measurements derived from them."""

    offsets: Array
    """(N, 17, 3): the joints relative to the mid-hip, in world axes and in statures."""
    offset_covariances: Array
    """(N, 17, 3, 3): the posterior, given the prior and the keypoints."""
    length_measurements: LengthMeasurements
    prediction: PosePrediction
    solver_inputs: SolverInputs
    root_measurements: RootMeasurements


class MonocularPoseEstimator:
    """Estimates poses from one view. It is stateless: the caller keeps each person's history."""

    def __init__(self, settings: LiftingSettings) -> None:
        self._settings = settings
        self._prior = PosePrior() if settings.prior else None

    def estimate_poses(
        self,
        rays: Array,
        scores: Array,
        ground: Plane,
        hidden_state: Array,
        interval_s: Array,
        joint_filter: JointFilter,
    ) -> PoseFit:
        """Estimate N poses from keypoint `rays` (N, 17, 3) and `scores` (N, 17).

        `rays` and `ground` are in world axes. `interval_s` (N,) is the time since each person's last keypoints, and
        `joint_filter` has been predicted to the current frame.
        """
        up = ground.normal
        camera = VirtualCamera.from_rays(rays, scores, up)
        if self._prior is None:
            return self._fit_best_hypotheses(camera, rays, scores, up, joint_filter)
        up_sigma = np.sqrt(abs(ground.covariance[:3, :3].trace()))
        prediction = self._prior.predict_poses(camera, hidden_state, interval_s, up_sigma)
        fit, _ = self._fit_poses(prediction, rays, scores, up, joint_filter.build.bone_lengths)
        return fit

    def estimate_up_vectors(self, rays: Array, scores: Array) -> tuple[Array, Array]:
        """Estimate the up vector (N, 3) and its sigma (N,) from each person's pose, independently of the ground.

        The sigma is in radians. It is pi for a person who is not fully visible or not standing.
        """
        mid_ankle = (rays[:, skeleton.LEFT_ANKLE] + rays[:, skeleton.RIGHT_ANKLE]) / 2
        body_axes = normalize_vectors(skeleton.compute_mid_shoulder(rays) - mid_ankle)
        is_fully_visible = (scores[:, SHOULDERS] > 0).all(1) & (scores[:, ANKLES] > 0).all(1)
        if self._prior is None:
            return body_axes, np.where(is_fully_visible, _BODY_AXIS_TILT_SIGMA_RAD, np.pi)
        prediction = self._prior.predict_poses(
            VirtualCamera.from_rays(rays, scores, body_axes),
            make_initial_hidden_state(len(rays)),
            np.full(len(rays), MAX_INTERVAL_S),
            UNKNOWN_UP_SIGMA_RAD,
        )
        offsets = prediction.offsets
        shoulder_heights = dot(skeleton.compute_mid_shoulder(offsets) - offsets[:, ANKLES].mean(1), prediction.up)
        is_standing = shoulder_heights > _MIN_STANDING_SHOULDER_HEIGHT
        return prediction.up, np.where(is_fully_visible & is_standing, prediction.up_sigma, np.pi)

    def build_problems(self, inputs: SolverInputs, bone_lengths: Array) -> PoseProblem:
        """Build N stacked problems for `bone_lengths` (N, 14). A term that the settings disable has zero weight."""
        return PoseProblem(
            origins=np.ascontiguousarray(inputs.origins),
            rays=np.ascontiguousarray(inputs.rays),
            ray_weights=np.ascontiguousarray(inputs.ray_weights),
            prior_means=np.ascontiguousarray(inputs.prior_means),
            prior_information=np.ascontiguousarray(inputs.prior_information),
            bone_lengths=bone_lengths,
            length_weight=self._settings.bone_lengths / _BONE_LENGTH_SIGMA**2,
            limit_weight=self._settings.angle_limits / _ANGLE_LIMIT_SIGMA_RAD**2,
        )

    def _fit_best_hypotheses(
        self, camera: VirtualCamera, rays: Array, scores: Array, up: Array, joint_filter: JointFilter
    ) -> PoseFit:
        """Solve both geometric hypotheses of each person, and keep the one of lower cost, temporal term included."""
        person_count = len(rays)
        person_indices = np.tile(np.arange(person_count), 2)
        joint_filter = joint_filter[person_indices]
        hypotheses = predict_pose_hypotheses(camera)
        fits, costs = self._fit_poses(
            hypotheses, rays[person_indices], scores[person_indices], up, joint_filter.build.bone_lengths
        )
        squared_residuals = np.square(hypotheses.offsets - joint_filter.offsets).sum(-1)
        costs += (squared_residuals / (joint_filter.state_covariances[..., 0, 0] + _MIN_POSE_SIGMA**2)).mean(1) / 2
        return fits[costs.reshape(2, -1).argmin(0) * person_count + np.arange(person_count)]

    def _fit_poses(
        self, prediction: PosePrediction, rays: Array, scores: Array, up: Array, bone_lengths: Array
    ) -> tuple[PoseFit, Array]:
        """Run the solver with `prediction` as its prior and initial estimate. Return the fits and their costs (N,)."""
        ranges = np.exp(prediction.log_range)[:, None]
        ray_weights = self._settings.reprojection * (scores * ranges / skeleton.KEYPOINT_SIGMA) ** 2
        if self._settings.occlusion:
            torso_centers = skeleton.compute_mid_shoulder(prediction.offsets)[:, None] / 2
            depths = dot(prediction.offsets - torso_centers, prediction.bearing[:, None])
            ray_weights *= 2 * expit(-depths / _OCCLUSION_DEPTH_SCALE)  # Eq. 18 and 19.
        origins = -ranges * prediction.bearing
        information = np.linalg.inv(prediction.offset_covariances)
        inputs = SolverInputs(origins[:, None], rays[:, None], ray_weights[:, None], prediction.offsets, information)

        problems = self.build_problems(inputs, bone_lengths)
        joints, costs = solve_poses(problems, self._prior is None)  # The learned prior has already chosen the depths.
        roots = skeleton.compute_mid_hip(joints)
        offsets = joints - roots[:, None]
        fit = PoseFit(
            offsets=offsets,
            offset_covariances=compute_joint_covariances(joints, problems),
            length_measurements=measure_bone_lengths(joints - origins[:, None], rays, scores),
            prediction=prediction,
            solver_inputs=inputs,
            root_measurements=_measure_roots(prediction, roots - origins, offsets, up),
        )
        return fit, costs


def _measure_roots(prediction: PosePrediction, roots: Array, offsets: Array, up: Array) -> RootMeasurements:
    """Derive the root filter's measurements. `roots` (N, 3) are the solved mid-hips, relative to the camera."""
    heights = offsets[:, LIMB_JOINTS] @ up
    lowest_covariances = prediction.offset_covariances[:, LIMB_JOINTS][np.arange(len(heights)), heights.argmin(1)]
    return RootMeasurements(
        bearing=normalize_vectors(roots),
        bearing_sigma=np.hypot(prediction.bearing_sigma, _CAMERA_ORIENTATION_SIGMA_RAD),
        log_range=np.log(compute_norm(roots)),
        log_range_sigma=prediction.log_range_sigma,
        hip_height=prediction.foot_height - heights.min(1),
        hip_height_sigma=np.sqrt(prediction.foot_height_sigma**2 + up @ lowest_covariances @ up),
    )
