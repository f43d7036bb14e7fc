"""The lifting stage: tracked 2D people, the camera pose and the ground in; 3D skeletons in the world frame out."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from hierpose_ros.body.skeleton import JOINT_COUNT, LIMBS, MIN_STATURE_M
from hierpose_ros.config import Settings
from hierpose_ros.geometry.boxes import compute_occluded_fractions, get_sizes
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import make_transform
from hierpose_ros.lifting.facing import correct_left_right_swap
from hierpose_ros.lifting.monocular_pose import MonocularPoseEstimator, PoseFit
from hierpose_ros.lifting.placement import RootEstimate, RootFilterBank, RootMeasurements
from hierpose_ros.lifting.root_motion import VELOCITY, MotionStep
from hierpose_ros.lifting.stature_monitor import StatureMonitor
from hierpose_ros.lifting.tracks import LiftingTracks, build_people, compute_headings
from hierpose_ros.lifting.virtual_camera import MAX_INTERVAL_S
from hierpose_ros.records import (
    MIN_VISIBLE_SCORE,
    CameraMotion,
    Feet,
    Ground,
    People2D,
    People3D,
    Person3D,
    RoadPoints,
    View,
)
from hierpose_ros.utils.arrays import Array, compute_norm, dot, normalize_vectors

log = logging.getLogger(__name__)

# Keypoint networks draw a skeleton a few pixels too small, whatever its size. These are the mean and the sigma of that
# error: for pose2d's own networks, and for keypoint input, whose network is unknown.
_SIZE_ERROR_PX = (4.0, 2.5)
_EXTERNAL_SIZE_ERROR_PX = (3.0, 4.0)
_OCCLUDED_SIZE_SIGMA = 0.2  # Relative. A network fits a whole body into a box that an occluder has truncated.
_MIN_VISIBLE_JOINT_COUNT = 4
_IS_ELBOW_OR_WRIST = np.isin(np.arange(JOINT_COUNT), LIMBS[:2, 1:])
_MAX_UP_VECTOR_COUNT = 8  # Only the nearest people give the ground stage an up vector: each costs a run of the prior.
_MIN_WALKING_SPEED = 0.35  # In statures per second, perpendicular to the body's axis.
_MIN_VELOCITY_DURATION_S = 0.45  # A younger track's velocity is mostly its prior.
_WALKING_LEAN_SIGMA_RAD = np.radians(4)
_STANDING_LEAN_SIGMA_RAD = np.radians(8)  # A person who does not walk may lean on something.
_MIN_STANDING_COSINE = 0.7  # Between their axis and the vertical, in the image. Otherwise they may be lying.
_MAX_OBSERVATION_WEIGHT_S = 0.1  # The weight in the bone lengths of a first observation, or of one after a gap.


@dataclass(frozen=True)
class LiftingResult:
    """One frame's outputs, and the intermediate values that the offline smoother needs."""

    people: People3D
    feet: Feet
    """The ground stage's input for the next frame."""
    tracks: LiftingTracks
    """All live tracks, including unpublished ones."""
    observed_ids: Array
    """The track id of each row of `fits`."""
    fits: PoseFit
    motion: CameraMotion
    ground: Ground
    step: MotionStep
    """From the previous frame to this one. Its `up` is also set while `people.ground` is unknown."""


@dataclass(frozen=True)
class _Observations:
    """The N people who have measured keypoints in one frame."""

    ids: Array
    rays: Array
    """(N, 17, 3): unit keypoint rays, in world axes."""
    scores: Array
    size_biases: Array
    """(N,): the relative amount by which the keypoints understate the apparent size."""
    size_sigmas: Array
    """(N,): the relative error in apparent size that the keypoint scores do not reflect."""


class LiftingStage:
    """Lifts one camera's 2D tracks to 3D, keeping their ids."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pose_estimator = MonocularPoseEstimator(settings.lifting)
        self.stature_monitor = StatureMonitor()
        self.reset()

    def reset(self) -> None:
        """Discard all tracks."""
        self._previous: LiftingResult | None = None

    def lift_people(self, people: People2D, motion: CameraMotion, ground: Ground) -> LiftingResult:
        """Process one frame, given the camera's pose and the ground at its stamp."""
        view = View(motion.world_from_camera, people)
        ground_in_world = ground.plane.apply_transform(motion.world_from_camera)
        ground_from_camera = ground.plane.apply_transform(make_transform(motion.world_from_camera[:3, :3], np.zeros(3)))
        up = ground_in_world.normal
        motion = replace(motion, stamp=people.stamp, road=RoadPoints())
        step = MotionStep.from_motions(self._previous.motion if self._previous else motion, motion, up)
        observations = _collect_observations(view)

        tracks = self._predict_tracks(people, motion, step, observations.ids)
        rows = np.searchsorted(tracks.ids, observations.ids)
        rays, scores = correct_left_right_swap(observations.rays, observations.scores, tracks[rows], up)
        observations = replace(observations, rays=rays, scores=scores)
        observed_tracks, fits = self._update_tracks(tracks[rows], observations, ground_from_camera)
        tracks[rows] = observed_tracks

        published_tracks = tracks[np.isin(tracks.ids, [person.id for person in people.people])]
        people_3d = self._build_people(published_tracks, view, step, ground_from_camera, bool(ground.scale_source))
        metric_ground = ground_in_world if ground.scale_source else None
        self._previous = LiftingResult(
            people=People3D(people.stamp, motion.world_frame, people_3d, (view,), metric_ground, motion.world_epoch),
            feet=self._measure_feet(observations, observed_tracks, fits.root_measurements, view, up),
            tracks=tracks,
            observed_ids=observations.ids,
            fits=fits,
            motion=motion,
            ground=ground,
            step=step,
        )
        if self.settings.ground.floor is not None or motion.mounting.height is not None:
            self.stature_monitor.update_fault(self._previous.feet, ground)
        return replace(self._previous, people=self.stature_monitor.inflate_covariances(self._previous.people))

    def _predict_tracks(
        self, people: People2D, motion: CameraMotion, step: MotionStep, observed_ids: Array
    ) -> LiftingTracks:
        """Drop expired tracks, predict the others to this frame, and add one for each new id. Sort them by id."""
        previous = self._previous
        if previous is None:
            return LiftingTracks.create_uninitialized(np.sort(observed_ids))
        has_2d_track = np.isin(previous.tracks.ids, [person.id for person in people.people])
        is_recent = previous.tracks.time_since_update_s <= self.settings.pose2d.memory
        tracks = previous.tracks[has_2d_track | is_recent]
        if previous.motion.world_epoch != motion.world_epoch:
            # The tracks are relative to the camera, so they continue in a re-initialized world frame.
            rotation = motion.world_from_camera[:3, :3] @ previous.motion.world_from_camera[:3, :3].T
            tracks = tracks.apply_rotation(rotation)
            log.info("The world frame '%s' was re-initialized: positions jump, and ids are kept.", motion.world_frame)
        if len(tracks):
            tracks = tracks.predict_state(step)
        if len(new_ids := np.setdiff1d(observed_ids, tracks.ids)):
            tracks = tracks.concatenate(LiftingTracks.create_uninitialized(new_ids))
            tracks = tracks[np.argsort(tracks.ids)]
        return tracks

    def _update_tracks(
        self, tracks: LiftingTracks, observations: _Observations, ground: Plane
    ) -> tuple[LiftingTracks, PoseFit]:
        """Estimate each observed track's pose, then update its root filters, joint filter and bone lengths.

        `ground` is in world axes, with its origin at the camera.
        """
        if not self.settings.lifting.temporal:
            tracks = LiftingTracks.create_uninitialized(tracks.ids)
        interval_s = np.minimum(tracks.time_since_update_s, MAX_INTERVAL_S)
        fits = self.pose_estimator.estimate_poses(
            observations.rays, observations.scores, ground, tracks.hidden_state, interval_s, tracks.joint_filter
        )
        measurements = fits.root_measurements.apply_size_error(observations.size_biases, observations.size_sigmas)

        root_filters = tracks.root_filters
        if (is_new := np.isinf(tracks.time_since_update_s)).any():
            headings = compute_headings(fits.offsets[is_new], ground.normal)
            root_filters[is_new] = RootFilterBank.from_measurements(measurements[is_new], headings, ground.normal)
        root_filters = root_filters.update_state(measurements, ground)

        joint_filter = tracks.joint_filter.update_state(fits.offsets, fits.offset_covariances).update_build(
            fits.length_measurements, root_filters.compute_stature(), np.minimum(interval_s, _MAX_OBSERVATION_WEIGHT_S)
        )
        hidden_state = fits.prediction.hidden_state
        tracks = LiftingTracks(tracks.ids, np.zeros(len(tracks)), hidden_state, root_filters, joint_filter)
        return tracks, replace(fits, root_measurements=measurements)

    def _build_people(
        self, tracks: LiftingTracks, view: View, step: MotionStep, ground: Plane, has_scale: bool
    ) -> tuple[Person3D, ...]:
        """Build the output from the tracks that have a plausible stature. `ground` has its origin at the camera."""
        roots = tracks.root_filters.merge_hypotheses().add_camera_velocity_error(step)
        if has_scale and (is_too_small := _is_too_small(roots, ground)).any():
            tracks = tracks[~is_too_small]
            roots = roots[~is_too_small]
        impose_lengths = self.settings.lifting.bone_lengths
        return build_people(tracks.ids, roots, tracks.joint_filter, view, ground.normal, impose_lengths=impose_lengths)

    def _measure_feet(
        self, observations: _Observations, tracks: LiftingTracks, roots: RootMeasurements, view: View, up: Array
    ) -> Feet:
        """Measure ground contacts and up vectors for the ground stage, in the optical frame and in statures."""
        contacts = np.exp(roots.log_range)[:, None] * roots.bearing - roots.hip_height[:, None] * up
        up_vectors = np.zeros_like(contacts)
        up_sigmas = np.full(len(contacts), np.pi)
        if self.settings.ground.floor is None and len(contacts):
            nearest = np.argsort(roots.log_range, kind="stable")[:_MAX_UP_VECTOR_COUNT]
            up_vectors[nearest], up_sigmas[nearest] = self.pose_estimator.estimate_up_vectors(
                observations.rays[nearest], observations.scores[nearest]
            )
            lean_sigmas = _compute_lean_sigmas(up_vectors, tracks, roots.bearing, up)
            up_sigmas = np.minimum(np.hypot(up_sigmas, lean_sigmas), np.pi)
        camera_rotation = view.world_from_camera[:3, :3]
        return Feet(
            stamp=view.people.stamp,
            camera_frame=view.people.camera.frame,
            ids=observations.ids,
            contacts=contacts @ camera_rotation,
            range_sigmas=roots.log_range_sigma,
            height_sigmas=np.hypot(roots.hip_height_sigma, roots.bearing_sigma * compute_norm(contacts)),
            ups=up_vectors @ camera_rotation,
            up_sigmas=up_sigmas,
        )


def _collect_observations(view: View) -> _Observations:
    """Collect the observed people who have at least one keypoint."""
    detections = [person for person in view.people.people if person.observed]
    people = [person for person in detections if person.scores.any()]
    keypoints = np.array([person.keypoints for person in people]).reshape(-1, JOINT_COUNT, 2)
    boxes = np.array([person.box for person in people]).reshape(-1, 4)
    occluder_boxes = np.array([person.box for person in detections]).reshape(-1, 4)
    sizes_px = np.maximum(get_sizes(boxes).max(-1), 1)
    is_from_pose2d = np.array([person.clothing.size for person in people], bool)
    size_biases, size_sigmas = np.where(is_from_pose2d[:, None], _SIZE_ERROR_PX, _EXTERNAL_SIZE_ERROR_PX).T / sizes_px
    occluded_fractions = compute_occluded_fractions(boxes, occluder_boxes)
    scores = np.array([person.scores for person in people]).reshape(-1, JOINT_COUNT)
    # A network draws the joints that it cannot see too close to those that it can, which would inflate the range.
    # While a hip is visible, an arm is hidden by the body itself, and pose2d's networks infer it well.
    is_visible = scores >= MIN_VISIBLE_SCORE
    is_self_occluded = _IS_ELBOW_OR_WRIST & (is_from_pose2d & is_visible[:, LIMBS[2:, 0]].any(1))[:, None]
    has_enough_joints = is_visible.sum(1, keepdims=True) >= _MIN_VISIBLE_JOINT_COUNT
    return _Observations(
        ids=np.array([person.id for person in people], np.int64),
        rays=view.people.camera.unproject(keypoints) @ view.world_from_camera[:3, :3].T,
        scores=np.where(is_visible | is_self_occluded | ~has_enough_joints, scores, 0.0),
        size_biases=np.log1p(size_biases),
        size_sigmas=np.hypot(size_sigmas, _OCCLUDED_SIZE_SIGMA * occluded_fractions),
    )


def _compute_lean_sigmas(body_axes: Array, tracks: LiftingTracks, bearings: Array, up: Array) -> Array:
    """Return the sigma (N,) of the angle between each of `body_axes` (N, 3) and the true vertical.

    Only a walker is certainly upright. Anybody else is evidence of the vertical only if they already appear upright.
    """
    velocities = tracks.root_filters.compute_mean_state()[:, VELOCITY]
    transverse_speeds = compute_norm(np.cross(velocities, body_axes))
    has_converged = tracks.joint_filter.build.observed_duration_s > _MIN_VELOCITY_DURATION_S
    is_walking = has_converged & (transverse_speeds > _MIN_WALKING_SPEED)
    cosines = dot(normalize_vectors(np.cross(bearings, body_axes)), normalize_vectors(np.cross(bearings, up)))
    is_upright = cosines > _MIN_STANDING_COSINE
    return np.select([is_walking, is_upright], [_WALKING_LEAN_SIGMA_RAD, _STANDING_LEAN_SIGMA_RAD], np.pi)


def _is_too_small(roots: RootEstimate, ground: Plane) -> Array:
    """Return whether each track (N,) is under MIN_STATURE_M, as estimated or when scaled to stand on the ground.

    The scaling is about the camera, and applies if the feet are more than three sigmas below the ground. There is no
    upper limit: in one view, an oversized figure is indistinguishable from an adult on a platform.
    """
    positions = roots.offset
    camera_height = ground.offset
    ground_sigmas = np.sqrt(ground.compute_distance_variance(positions))
    foot_heights = ground.compute_signed_distance(positions) - roots.stature / 2 + 3 * ground_sigmas
    is_small_on_ground = roots.stature * camera_height < MIN_STATURE_M * (camera_height - foot_heights)
    return np.asarray((roots.stature < MIN_STATURE_M) | ((foot_heights < 0) & is_small_on_ground))
