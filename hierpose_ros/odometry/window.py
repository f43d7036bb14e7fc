"""Up-to-scale monocular odometry: landmarks tracked through a sliding window of keyframes."""

from enum import Enum, auto

import cv2
import numpy as np

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import invert_transform, make_transform
from hierpose_ros.odometry.bundle_adjustment import BundleProblem, adjust_bundle, compute_reprojection_errors
from hierpose_ros.odometry.landmarks import (
    MIN_LANDMARK_COUNT,
    Landmarks,
    compute_trackable_mask,
    detect_corners,
    track_landmarks,
)
from hierpose_ros.odometry.parallax import (
    MAX_STATIC_ERROR_PX,
    RotationFit,
    compute_rotation_angle,
    fit_background_rotation,
    fit_rotation,
)
from hierpose_ros.odometry.patches import extract_templates
from hierpose_ros.odometry.rectification import RectifiedImage
from hierpose_ros.utils.arrays import Array, compute_norm, dot, rotate_vectors

_MAX_KEYFRAME_COUNT = 10
_FREE_KEYFRAME_COUNT = 3  # The newest keyframes, whose poses bundle adjustment optimizes.
_MIN_TRACKED_FRACTION = 0.6  # Of the last keyframe's landmarks. Below this, a keyframe is added.
_MIN_INLIER_FRACTION = 0.45  # For the essential matrix.
_ALIGNMENT_SIGMA_PX = 0.3
_MAX_REPROJECTION_ERROR = 5.0  # In units of _ALIGNMENT_SIGMA_PX.
_MAX_LOG_AREA_CHANGE = 1.0  # Of a warped patch, before its template is extracted again.
_MIN_INITIALIZATION_PARALLAX_PX = 3.0
_KEYFRAME_PARALLAX_RAD = 0.014  # With much more, the road near the camera leaves the view between keyframes.
_MAX_KEYFRAME_PARALLAX_PX = 10.0
_MAX_OBJECT_FLOW_PX = 10.0  # Since the anchor frame.
_MAX_STATIONARY_FLOW_PX = 5.0  # In one frame. In a faster camera, whatever is at rest is part of the vehicle.
_OCCLUSION_TIMEOUT_S = 3.0
_MIN_STANDSTILL_DURATION_S = 0.3  # Without parallax, before a moving camera counts as stationary.
_INITIAL_INVERSE_DEPTH = 0.08  # The initial median. It defines the map's unit.
_MIN_GAUGE_LENGTH = 0.01  # In that unit. Keyframes of a stationary camera have no baseline.


class TrackingState(Enum):
    """What the latest image determines of the camera's pose."""

    STATIONARY = auto()
    """There is no parallax: the position is constant, and the camera may rotate."""
    INITIALIZING = auto()
    """There is parallax, but no depths yet: the rotation is approximate and the translation is unknown."""
    TRACKING = auto()
    LOST = auto()


class SlidingWindow:
    """One map, from initialization until tracking is lost. The map's frame is the first image's optical frame."""

    def __init__(self, camera: Camera, image: RectifiedImage) -> None:
        self._camera = camera
        self._poses = np.stack([np.eye(4), np.eye(4)])
        """map_from_camera of each keyframe, then of the current frame."""
        self._previous_image = image
        self._keyframe_image = image
        self._landmarks = self._create_landmarks(image, detect_corners(image, np.zeros((0, 2))), _INITIAL_INVERSE_DEPTH)
        self._keyframe_landmark_count = len(self._landmarks)
        self._is_initialized = False
        """Whether the camera has translated enough for the map to have depths and a unit of length."""
        self._anchor_pose = np.eye(4)
        """The pose at `Landmarks.anchor_points`: the last keyframe, or a later frame that had parallax."""
        self._anchor_fit = RotationFit(np.eye(3), 0.0)
        self._time_without_parallax_s = np.inf
        self._time_since_occlusion_s = np.inf
        """Since a stationary camera last had to replace its landmarks."""
        self._initialization_time_s = 0.0
        """The time in the state INITIALIZING since the last keyframe."""
        self.is_keyframe = True
        """Whether the current frame is a keyframe."""
        self.translation_duration_s = 0.0
        """The time that the latest change of position spans. A map's first one includes its initialization."""
        self.stereo_reference: tuple[RectifiedImage, Array] | None = None
        """The previous keyframe's image and `keyframe_from_camera`, if the current frame has a sufficient baseline."""

    @property
    def map_from_camera(self) -> Array:
        """The current frame's pose."""
        return self._poses[-1].copy()

    def compute_landmark_rays(self) -> tuple[Array, Array]:
        """Return the landmarks' rays (N, 3), with z = 1, and their inverse depths (N,) in the current frame."""
        depth_ratios = self._transform_landmarks(self._poses[-1])[:, 2]
        rays = _to_homogeneous(self._landmarks.observations[:, -1])
        return rays, self._landmarks.inverse_depths / np.maximum(depth_ratios, 0.05)

    def track_image(self, image: RectifiedImage, predicted_increment: Array, interval_s: float) -> TrackingState:
        """Estimate the pose of `image`, starting at the previous pose times `predicted_increment` (4, 4)."""
        self.stereo_reference = None
        predicted_pose = self._poses[-1] @ predicted_increment
        if not len(self._landmarks):
            return TrackingState.LOST
        predicted_flow_px = self._track_landmarks(image, predicted_pose)
        if len(self._landmarks) < MIN_LANDMARK_COUNT:
            return TrackingState.LOST

        fit = self._fit_anchor_rotation(may_be_stationary=predicted_flow_px < _MAX_STATIONARY_FLOW_PX)
        has_parallax = fit.parallax_px > MAX_STATIC_ERROR_PX
        self._time_without_parallax_s = 0.0 if has_parallax else self._time_without_parallax_s + interval_s
        self.translation_duration_s = interval_s
        if self._time_without_parallax_s >= _MIN_STANDSTILL_DURATION_S:
            self._hold_position(self._anchor_pose[:3, :3] @ fit.reference_from_camera)
            self._initialization_time_s = 0.0
            state = TrackingState.STATIONARY
        else:
            state = self._estimate_pose(predicted_pose, has_parallax=has_parallax)
        if len(self._landmarks) < MIN_LANDMARK_COUNT:
            return TrackingState.LOST

        has_few_landmarks = len(self._landmarks) < _MIN_TRACKED_FRACTION * self._keyframe_landmark_count
        self.is_keyframe = self.stereo_reference is not None or has_few_landmarks
        is_occluded = has_few_landmarks and state is TrackingState.STATIONARY
        self._time_since_occlusion_s = 0.0 if is_occluded else self._time_since_occlusion_s + interval_s
        if self.is_keyframe:
            self._add_keyframe(image)
        # Tracking errors on a fast object would accumulate until it no longer appears rigid.
        if self.is_keyframe or has_parallax or (fit.is_occluded and self._compute_anchor_flow() > _MAX_OBJECT_FLOW_PX):
            self._move_anchor()
        return state

    def _estimate_pose(self, predicted_pose: Array, *, has_parallax: bool) -> TrackingState:
        """Estimate the pose of a translating camera, and set `stereo_reference` if it has a sufficient baseline."""
        keyframe_points, points = (self._landmarks.observations[:, index].copy() for index in (-2, -1))
        fit = fit_rotation(keyframe_points, points, self._camera)
        keyframe_parallax_px = min(_KEYFRAME_PARALLAX_RAD * self._camera.fx, _MAX_KEYFRAME_PARALLAX_PX)
        min_parallax_px = max(keyframe_parallax_px if self._is_initialized else 0.0, _MIN_INITIALIZATION_PARALLAX_PX)
        has_baseline = has_parallax and fit.parallax_px > min_parallax_px
        if self._is_initialized:
            self._poses[-1] = predicted_pose
            self._optimize_window(_FREE_KEYFRAME_COUNT if has_baseline else 0, iteration_count=3)
        elif has_baseline and self._initialize_map():
            self._optimize_window(0, iteration_count=8)
            self.translation_duration_s += self._initialization_time_s
        else:
            self._hold_position(self._poses[-2, :3, :3] @ fit.reference_from_camera)
            self._initialization_time_s += self.translation_duration_s
            return TrackingState.INITIALIZING
        if has_baseline:
            self.stereo_reference = self._keyframe_image, invert_transform(self._poses[-2]) @ self._poses[-1]
        return TrackingState.TRACKING

    def _track_landmarks(self, image: RectifiedImage, predicted_pose: Array) -> float:
        """Track the landmarks into `image` and drop the failures. Return the median predicted flow, in pixels."""
        landmarks = self._landmarks
        previous_points = self._transform_landmarks(self._poses[-1])
        predicted_points = self._transform_landmarks(predicted_pose)
        previous_depths, predicted_depths = (np.maximum(p[:, 2:], 0.05) for p in (previous_points, predicted_points))
        flow = predicted_points[:, :2] / predicted_depths - previous_points[:, :2] / previous_depths
        landmarks.warps *= np.clip(previous_depths / predicted_depths, 0.7, 1.5)[..., None]
        is_tracked = track_landmarks(landmarks, self._previous_image, image, flow * (self._camera.fx, self._camera.fy))
        landmarks.observations[:, -1] = self._normalize_pixels(landmarks.pixels)
        self._landmarks = landmarks[is_tracked]
        self._previous_image = image
        return self._camera.fx * float(np.median(compute_norm(flow)))

    def _transform_landmarks(self, map_from_camera: Array) -> Array:
        """Return the landmarks (N, 3) in a camera's frame, each multiplied by its inverse depth in its host."""
        landmarks = self._landmarks
        hosts = landmarks.host_keyframe_indices
        camera_from_hosts = (invert_transform(map_from_camera) @ self._poses)[hosts, :3]
        host_points = np.ones((len(hosts), 4))
        host_points[:, :2] = landmarks.observations[np.arange(len(hosts)), hosts]
        host_points[:, 3] = landmarks.inverse_depths
        return rotate_vectors(camera_from_hosts, host_points)

    def _fit_anchor_rotation(self, *, may_be_stationary: bool) -> RotationFit:
        """Fit the rotation and the parallax since the anchor frame, excluding large moving objects."""
        anchor_points = self._landmarks.anchor_points
        points = self._landmarks.observations[:, -1].copy()
        fit = fit_rotation(anchor_points, points, self._camera)
        # An object that holds the majority of the landmarks appears either as parallax or as a rotation.
        turn_px = self._camera.fx * compute_rotation_angle(
            self._anchor_fit.reference_from_camera.T @ fit.reference_from_camera
        )
        if may_be_stationary and max(fit.parallax_px, turn_px) > MAX_STATIC_ERROR_PX:
            include_margins = self._time_since_occlusion_s < _OCCLUSION_TIMEOUT_S
            fit = (
                fit_background_rotation(
                    anchor_points, points, self._camera, self._anchor_fit, include_margins=include_margins
                )
                or fit
            )
        self._anchor_fit = fit
        return fit

    def _hold_position(self, orientation: Array) -> None:
        """Keep the position. Ignore a change of `orientation` within the noise, so that a fixed camera is exact."""
        if self._camera.fx * compute_rotation_angle(self._poses[-1, :3, :3].T @ orientation) > MAX_STATIC_ERROR_PX:
            self._poses[-1, :3, :3] = orientation

    def _compute_anchor_flow(self) -> float:
        """Return the landmarks' median image motion since the anchor frame, in pixels."""
        flows = self._landmarks.observations[:, -1] - self._landmarks.anchor_points
        return self._camera.fx * float(np.median(compute_norm(flows)))

    def _move_anchor(self) -> None:
        """Measure parallax from the current frame."""
        self._landmarks.anchor_points = self._landmarks.observations[:, -1].copy()
        self._anchor_pose = self._poses[-1].copy()
        self._anchor_fit = self._anchor_fit._replace(reference_from_camera=np.eye(3))

    def _initialize_map(self) -> bool:
        """Initialize the current pose and the inverse depths from the essential matrix. Return False if degenerate."""
        landmarks = self._landmarks
        keyframe_points = landmarks.observations[:, -2].copy()
        current_points = landmarks.observations[:, -1].copy()
        threshold = 2 * _ALIGNMENT_SIGMA_PX / self._camera.fx
        essential, inliers = cv2.findEssentialMat(
            keyframe_points, current_points, np.eye(3), cv2.RANSAC, 0.999, threshold
        )
        if essential is None or inliers.sum() < max(MIN_LANDMARK_COUNT, _MIN_INLIER_FRACTION * len(landmarks)):
            return False
        # cv2.recoverPose ignores points beyond 50 baselines, which here are the majority. Take the smaller rotation,
        # and the sign of the translation that makes the median inverse depth positive.
        *rotations, direction = cv2.decomposeEssentialMat(essential[:3])
        rotation = min(rotations, key=compute_rotation_angle)
        direction = direction.ravel()
        # Least squares on current_ray x (rotation @ keyframe_ray + inverse_depth * direction) = 0.
        slopes = np.cross(_to_homogeneous(current_points), direction)
        intercepts = np.cross(_to_homogeneous(current_points), _to_homogeneous(keyframe_points) @ rotation.T)
        inverse_depths = -dot(slopes, intercepts) / np.maximum(dot(slopes, slopes), 1e-6)
        baseline = np.median(inverse_depths[inliers.ravel() > 0]) / _INITIAL_INVERSE_DEPTH
        if abs(baseline) < 1e-4:
            return False
        self._poses[-1] = self._poses[-2] @ invert_transform(make_transform(rotation, baseline * direction))
        landmarks.inverse_depths = np.clip(inverse_depths / baseline, 0, 10 * _INITIAL_INVERSE_DEPTH)
        landmarks.prior_means = landmarks.inverse_depths.copy()
        self._is_initialized = True
        return True

    def _optimize_window(self, free_keyframe_count: int, iteration_count: int) -> None:
        """Bundle-adjust the current pose, the inverse depths and the newest keyframes; drop the outliers."""
        landmarks = self._landmarks
        problem = BundleProblem(
            self._poses,
            landmarks.host_keyframe_indices,
            landmarks.observations,
            landmarks.inverse_depths,
            landmarks.prior_means,
            landmarks.prior_information,
            _ALIGNMENT_SIGMA_PX / self._camera.fx,
        )
        current_index = len(self._poses) - 1
        # Start with a wider robust kernel, because the predicted pose may be several pixels off.
        coarse_problem = problem._replace(observation_sigma=6 * problem.observation_sigma)
        adjust_bundle(coarse_problem, current_index, iteration_count=2)
        first_free_index = max(1, current_index - free_keyframe_count)
        keyframe_poses = self._poses[first_free_index - 1 : -1].copy()
        adjust_bundle(problem, first_free_index, iteration_count)
        is_inlier = compute_reprojection_errors(problem) < _MAX_REPROJECTION_ERROR
        if len(keyframe_poses) > 1:
            self._restore_gauge(keyframe_poses)
        self._landmarks = landmarks[is_inlier]

    def _restore_gauge(self, previous_poses: Array) -> None:
        """Scale and shift the map so that the newest keyframes keep the path length and end of `previous_poses`.

        Bundle adjustment determines scale only weakly. Without this, its corrections would change the unit that the
        road was measured in, and appear as steps of the camera.
        """
        previous_length, length = (
            compute_norm(np.diff(poses[:, :3, 3], axis=0)).sum()
            for poses in (previous_poses, self._poses[-len(previous_poses) - 1 : -1])
        )
        scale = previous_length / length if previous_length > _MIN_GAUGE_LENGTH else 1.0
        self._poses[:, :3, 3] = scale * (self._poses[:, :3, 3] - self._poses[-2, :3, 3]) + previous_poses[-1, :3, 3]
        self._landmarks.inverse_depths /= scale
        self._landmarks.prior_means /= scale
        self._landmarks.prior_information *= scale**2

    def _add_keyframe(self, image: RectifiedImage) -> None:
        """Make the current frame a keyframe, replenish the landmarks, and drop the oldest keyframe of a full window."""
        landmarks = self._landmarks
        _, inverse_depths = self.compute_landmark_rays()
        dropped_count = int(len(self._poses) > _MAX_KEYFRAME_COUNT)
        self._poses = np.concatenate([self._poses[dropped_count:], self._poses[-1:]])
        observations = landmarks.observations
        landmarks.observations = np.concatenate([observations[:, dropped_count:], observations[:, -1:]], axis=1)
        landmarks.host_keyframe_indices -= dropped_count

        # A landmark is re-hosted in the new keyframe if its patch is too distorted or its host has left the window.
        is_distorted = np.abs(np.log(np.abs(np.linalg.det(landmarks.warps)) + 1e-9)) > _MAX_LOG_AREA_CHANGE
        is_stale = is_distorted | (landmarks.host_keyframe_indices < 0)
        is_rehosted = is_stale & compute_trackable_mask(image, landmarks.pixels)
        corners = detect_corners(image, landmarks.pixels[~is_stale | is_rehosted])
        created = self._create_landmarks(
            image,
            np.concatenate([landmarks.pixels[is_rehosted].round(), corners]),
            max(np.median(inverse_depths), 1e-3),
        )
        _set_depth_priors(created[: np.count_nonzero(is_rehosted)], inverse_depths[is_rehosted], relative_sigma=0.5)
        self._landmarks = landmarks[~is_stale].concatenate(created)
        self._keyframe_image = image
        self._keyframe_landmark_count = len(self._landmarks)
        self._initialization_time_s = 0.0

    def _create_landmarks(self, image: RectifiedImage, pixels: Array, inverse_depth: float) -> Landmarks:
        """Create landmarks hosted in the newest keyframe, with an uninformative prior around `inverse_depth`."""
        count = len(pixels)
        host_index = len(self._poses) - 2
        points = self._normalize_pixels(pixels)
        observations = np.full((count, len(self._poses), 2), np.nan)
        observations[:, host_index:] = points[:, None]
        templates, inverse_hessians = extract_templates(image.blurred, pixels)
        landmarks = Landmarks(
            pixels=pixels,
            anchor_points=points,
            warps=np.tile(np.eye(2), (count, 1, 1)),
            templates=templates,
            inverse_hessians=inverse_hessians,
            host_keyframe_indices=np.full(count, host_index),
            observations=observations,
            inverse_depths=np.empty(count),
            prior_means=np.empty(count),
            prior_information=np.empty(count),
        )
        _set_depth_priors(landmarks, inverse_depth, relative_sigma=20.0)
        return landmarks

    def _normalize_pixels(self, pixels: Array) -> Array:
        """Convert `pixels` (N, 2) to normalized image coordinates."""
        camera = self._camera
        return (pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy)


def _set_depth_priors(landmarks: Landmarks, inverse_depths: Array | float, relative_sigma: float) -> None:
    landmarks.inverse_depths[:] = inverse_depths
    landmarks.prior_means[:] = inverse_depths
    landmarks.prior_information[:] = (relative_sigma * (inverse_depths + 0.1 * _INITIAL_INVERSE_DEPTH)) ** -2


def _to_homogeneous(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])
