"""The tracks' Kalman filters: one for each torso center, and one for each joint's offset from it.

Each of a track's 18 points has an independent filter with the state [position (3), velocity (3)]. The velocity is an
Ornstein-Uhlenbeck process, which decays to zero. The measurement model is H = [I 0]: `fitting` solves for the
posterior position, and `update_point` propagates it to the velocity.
"""

from typing import NamedTuple

import numpy as np

from hierpose_ros.body.bones import REST_LENGTHS
from hierpose_ros.body.skeleton import JOINT_COUNT, JOINT_PROCESS_NOISE, JOINT_VELOCITY_TIME_CONSTANT_S, TORSO
from hierpose_ros.filtering.motion_models import discretize_damped_velocity
from hierpose_ros.fusion.observations import Observations
from hierpose_ros.geometry.linalg3 import (
    IDENTITY_MATRIX,
    Matrix,
    Vector,
    add_matrices,
    add_vectors,
    apply_matrix,
    invert_symmetric_matrix,
    load_matrix,
    load_vector,
    make_orthogonal_projector,
    multiply_matrices,
    outer_product,
    scale_matrix,
    store_matrix,
    store_vector,
    subtract_matrices,
    subtract_vectors,
    transpose_matrix,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

CENTER = JOINT_COUNT
"""The index of the torso center among a track's points."""
POSITION_BLOCK = 0
CROSS_BLOCK = 1
VELOCITY_BLOCK = 2

MULTIVIEW_WINDOW_S = 0.25
"""Observations from two cameras within this time determine a track's range."""

# Process noise is the standard deviation of the change in velocity over one second, in m/s.
JOINT_PROCESS_NOISE_M_S = 2.5 * JOINT_PROCESS_NOISE
"""(17,): high enough that the filter removes jitter without adding lag."""
_CENTER_PROCESS_NOISE_M_S = 0.65
_VERTICAL_VARIANCE_RATIO = 0.3  # Of the center's vertical process noise to its horizontal one.

_OBSERVED_TIME_CONSTANT_S = 10.0  # Of the center's velocity.
_COASTING_TIME_CONSTANT_S = 1.0
_MAX_OBSERVED_GAP_S = 0.1  # A track without an update for longer is coasting.

_INITIAL_POSITION_SIGMA_M = 0.3
_INITIAL_VELOCITY_SIGMA_M_S = 1.0


class TrackStates(NamedTuple):
    """The states of T tracks in a rig of C cameras. World frame, meters. Kernels update the arrays in place."""

    points: Array
    """(T, 18, 3): the 17 joints relative to the torso center, then the center."""
    point_velocities: Array
    """(T, 18, 3)."""
    covariances: Array
    """(T, 18, 3, 3, 3): each point's position, position-velocity and velocity blocks."""
    range_bias_covariances: Array
    """(T, 3, 3): the center's monocular range error, which does not average out. Zero while two cameras observe it."""
    bone_lengths: Array
    """(T, 14)."""
    bone_weights_s: Array
    """(T, 14): the duration for which each bone has been triangulated."""
    statures: Array
    """(T,): the scale at which the monocular poses currently fit the rays. It varies with the pose and the view."""
    mean_statures: Array
    """(T,): the running mean of the stature that the bone lengths imply. This one is published."""
    stature_weights_s: Array
    """(T,): the weight of that mean, in seconds with every bone triangulated."""
    time_since_update_s: Array
    """(T,)."""
    time_since_multiview_s: Array
    """(T,): since two cameras observed the track. Infinite if they never have."""
    time_since_camera_s: Array
    """(T, C): since each camera observed the track."""
    range_ratios: Array
    """(T, C): the triangulated range divided by each camera's monocular estimate."""

    @classmethod
    def from_observations(cls, observations: Observations, indices: Array, camera_count: int) -> "TrackStates":
        """Initialize a track from the monocular estimate at each of `indices`, with an uninformative covariance."""
        track_count = len(indices)
        joints = observations.joints[indices]
        centers = joints[:, TORSO].mean(1, keepdims=True)
        point_velocities = np.zeros((track_count, CENTER + 1, 3))
        point_velocities[:, CENTER] = observations.velocities[indices]
        covariances = np.zeros((track_count, CENTER + 1, 3, 3, 3))
        covariances[:, :, POSITION_BLOCK] = _INITIAL_POSITION_SIGMA_M**2 * np.eye(3)
        covariances[:, :, VELOCITY_BLOCK] = _INITIAL_VELOCITY_SIGMA_M_S**2 * np.eye(3)
        return cls(
            points=np.concatenate([joints - centers, centers], axis=1),
            point_velocities=point_velocities,
            covariances=covariances,
            range_bias_covariances=observations.position_covariances[indices],
            bone_lengths=observations.statures[indices, None] * REST_LENGTHS,
            bone_weights_s=np.zeros((track_count, len(REST_LENGTHS))),
            statures=observations.statures[indices],
            mean_statures=observations.statures[indices],
            stature_weights_s=np.zeros(track_count),
            time_since_update_s=np.full(track_count, np.inf),
            time_since_multiview_s=np.full(track_count, np.inf),
            time_since_camera_s=np.full((track_count, camera_count), np.inf),
            range_ratios=np.ones((track_count, camera_count)),
        )

    def select(self, track_indices: Array) -> "TrackStates":
        """Return a copy with only the given tracks, in the given order."""
        return TrackStates(*(column[track_indices] for column in self))

    def concatenate(self, other: "TrackStates") -> "TrackStates":
        """Return a copy with the tracks of `other` appended."""
        return TrackStates(*map(np.concatenate, zip(self, other, strict=True)))

    @property
    def joints(self) -> Array:
        """(T, 17, 3): absolute positions."""
        return self.points[:, :CENTER] + self.points[:, CENTER:]

    @property
    def joint_covariances(self) -> Array:
        """(T, 17, 3, 3), relative to the center."""
        return self.covariances[:, :CENTER, POSITION_BLOCK]

    @property
    def centers(self) -> Array:
        """(T, 3)."""
        return self.points[:, CENTER]

    @property
    def center_covariances(self) -> Array:
        """(T, 3, 3), including the range bias."""
        return self.covariances[:, CENTER, POSITION_BLOCK] + self.range_bias_covariances

    @property
    def velocities(self) -> Array:
        """(T, 3): of the centers. A copy."""
        return self.point_velocities[:, CENTER].copy()

    @property
    def velocity_covariances(self) -> Array:
        """(T, 3, 3). A copy."""
        return self.covariances[:, CENTER, VELOCITY_BLOCK].copy()


@compile_kernel
def predict_states(states: TrackStates, interval_s: float, up: Vector) -> None:
    """Run the Kalman prediction of every point, and advance the tracks' timers by `interval_s`."""
    center_noise_shape = add_matrices(make_orthogonal_projector(up), outer_product(up), _VERTICAL_VARIANCE_RATIO)
    center_noise = scale_matrix(center_noise_shape, _CENTER_PROCESS_NOISE_M_S**2)
    for track in range(len(states.points)):
        for joint in range(JOINT_COUNT):
            joint_noise = scale_matrix(IDENTITY_MATRIX, JOINT_PROCESS_NOISE_M_S[joint] ** 2)
            predict_point(states, track, joint, interval_s, JOINT_VELOCITY_TIME_CONSTANT_S, joint_noise)
        is_coasting = states.time_since_update_s[track] > _MAX_OBSERVED_GAP_S
        time_constant_s = _COASTING_TIME_CONSTANT_S if is_coasting else _OBSERVED_TIME_CONSTANT_S
        predict_point(states, track, CENTER, interval_s, time_constant_s, center_noise)

        states.time_since_update_s[track] += interval_s
        states.time_since_multiview_s[track] += interval_s
        for camera in range(states.time_since_camera_s.shape[1]):
            states.time_since_camera_s[track, camera] += interval_s


@compile_kernel
def predict_point(
    states: TrackStates, track: int, point: int, interval_s: float, time_constant_s: float, noise_density: Matrix
) -> None:
    """Run the Kalman prediction of one point. `noise_density` is the velocity's process noise, in (m/s)² per second."""
    step = discretize_damped_velocity(interval_s, time_constant_s)
    gain_s = step.position_gain_s
    decay = step.velocity_decay

    position = load_vector(states.points[track], point)
    velocity = load_vector(states.point_velocities[track], point)
    store_vector(states.points[track], point, add_vectors(position, velocity, gain_s))
    store_vector(states.point_velocities[track], point, add_vectors(velocity, velocity, decay - 1))

    # F P Fᵀ + Q, block by block.
    blocks = states.covariances[track, point]
    position_block = load_matrix(blocks[POSITION_BLOCK])
    cross_block = load_matrix(blocks[CROSS_BLOCK])
    velocity_block = load_matrix(blocks[VELOCITY_BLOCK])
    position_block = add_matrices(position_block, add_matrices(cross_block, transpose_matrix(cross_block), 1.0), gain_s)
    position_block = add_matrices(position_block, velocity_block, gain_s**2)
    cross_block = scale_matrix(add_matrices(cross_block, velocity_block, gain_s), decay)
    velocity_block = scale_matrix(velocity_block, decay**2)
    store_matrix(blocks[POSITION_BLOCK], add_matrices(position_block, noise_density, step.position_noise))
    store_matrix(blocks[CROSS_BLOCK], add_matrices(cross_block, noise_density, step.cross_noise))
    store_matrix(blocks[VELOCITY_BLOCK], add_matrices(velocity_block, noise_density, step.velocity_noise))


@compile_kernel
def update_point(states: TrackStates, track: int, point: int, position: Vector, information: Matrix) -> None:
    """Run the Kalman update of one point, given the posterior mean and information matrix of its position.

    The velocity's Kalman gain is expressed per unit of position correction: P_vp P_pp⁻¹.
    """
    blocks = states.covariances[track, point]
    prior_covariance = load_matrix(blocks[POSITION_BLOCK])
    posterior_covariance = invert_symmetric_matrix(information)
    gain = multiply_matrices(
        transpose_matrix(load_matrix(blocks[CROSS_BLOCK])), invert_symmetric_matrix(prior_covariance)
    )

    correction = subtract_vectors(position, load_vector(states.points[track], point))
    velocity = load_vector(states.point_velocities[track], point)
    store_vector(states.points[track], point, position)
    store_vector(states.point_velocities[track], point, add_vectors(velocity, apply_matrix(gain, correction)))

    position_reduction = subtract_matrices(prior_covariance, posterior_covariance)
    velocity_reduction = multiply_matrices(multiply_matrices(gain, position_reduction), transpose_matrix(gain))
    symmetric_sum = add_matrices(velocity_reduction, transpose_matrix(velocity_reduction), 1.0)
    store_matrix(blocks[VELOCITY_BLOCK], add_matrices(load_matrix(blocks[VELOCITY_BLOCK]), symmetric_sum, -0.5))
    store_matrix(blocks[CROSS_BLOCK], multiply_matrices(posterior_covariance, transpose_matrix(gain)))
    store_matrix(blocks[POSITION_BLOCK], posterior_covariance)


@compile_kernel
def compute_position_information(states: TrackStates, track: int, point: int) -> Matrix:
    """Return the inverse of one point's position covariance."""
    return invert_symmetric_matrix(load_matrix(states.covariances[track, point, POSITION_BLOCK]))


@compile_kernel
def inflate_center_covariance(states: TrackStates, track: int, covariance: Matrix) -> None:
    """Add `covariance` to the center's position block only, so that a jump of that size is not taken for velocity."""
    block = states.covariances[track, CENTER, POSITION_BLOCK]
    store_matrix(block, add_matrices(load_matrix(block), covariance, 1.0))
