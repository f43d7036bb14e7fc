"""The state vector of the root filters, and its three motion modes: standing, walking and unconstrained.

The state is [position (3), velocity (3), inverse stature, size error, size bias, ground offset], in world axes. The
position is relative to the camera and the velocity to the ground, both in statures. The last three states are
Gauss-Markov measurement errors of unit variance.

In each mode the velocity is an Ornstein-Uhlenbeck process. Its mean is zero, except that a walker's is a typical
walking speed along their heading. Seen from a moving camera, a wrong range implies a wrong velocity, so the standing
and walking modes measure the range.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hierpose_ros.records import CameraMotion
from hierpose_ros.utils.arrays import Array, Table, dot
from hierpose_ros.utils.stamps import to_seconds

POSITION = slice(0, 3)
VELOCITY = slice(3, 6)
INVERSE_STATURE = 6
SIZE_ERROR = 7
SIZE_BIAS = 8
GROUND_OFFSET = 9
STATE_SIZE = 10

# By mode: standing, walking, and unconstrained (cycling, running, starting, stopping, turning).
MODE_PROBABILITIES = np.array([0.15, 0.72, 0.13])
_MEAN_SPEEDS = np.array([0.0, 0.82, 0.0])  # Statures per second, as are the sigmas.
_VELOCITY_SIGMAS = np.array([0.08, 0.2, 1.8])
_VELOCITY_TIME_CONSTANTS_S = np.array([0.3, 3.0, 30.0])
_MODE_SWITCH_RATE_HZ = 0.2

_VERTICAL_VELOCITY_SIGMA = 0.12
_VERTICAL_TIME_CONSTANT_S = 0.5
_SWAY_SIGMA = 0.02  # Statures per square root of a second: hip motion within a stride, which is not velocity.
_ERROR_STATES = np.array([SIZE_ERROR, SIZE_BIAS, GROUND_OFFSET])
_ERROR_TIME_CONSTANTS_S = np.array([0.7, 4.0, 30.0])
_ODOMETRY_CORRELATION_TIME_S = 1.0  # The odometry's step errors within this time add coherently.
_MIN_SPEED_SIGMA = 0.02  # Relative: of the camera's speed.
_MIN_INTERVAL_S = 1e-6


@dataclass(frozen=True)
class MotionStep(Table):
    """The camera's motion over N intervals between frames, in the world axes at the end of each."""

    interval_s: Array
    up: Array
    """(N, 3)."""
    displacement: Array
    """(N, 3): parallel to the ground, in meters."""
    velocity_covariance: Array
    """(N, 3, 3): the error of the camera's velocity."""
    angular_velocity_variance: Array
    """(N,): likewise, per axis."""

    @classmethod
    def from_motions(cls, previous: CameraMotion, current: CameraMotion, up: Array) -> Self:
        """Build one row. Across a change of world epoch the camera's motion is unknown, and taken as none."""
        interval_s = max(to_seconds(current.stamp - previous.stamp), _MIN_INTERVAL_S)
        displacement = np.zeros(3)
        covariance = np.zeros((6, 6))
        if previous.world_epoch == current.world_epoch:
            displacement = current.world_from_camera[:3, 3] - previous.world_from_camera[:3, 3]
            covariance = (current.covariance - previous.covariance) / interval_s**2
        # Odometry on TF has no covariance. Its vertical motion is mostly drift, which must not measure the scale.
        rise = (displacement @ up) * up
        displacement = displacement - rise
        unmodeled_covariance = np.outer(rise, rise) + _MIN_SPEED_SIGMA**2 * np.outer(displacement, displacement)
        variances, axes = np.linalg.eigh(covariance[:3, :3] + unmodeled_covariance / interval_s**2)
        return cls(
            interval_s=np.array([interval_s]),
            up=up[None],
            displacement=displacement[None],
            velocity_covariance=((axes * np.maximum(variances, 0)) @ axes.T)[None],
            angular_velocity_variance=np.array([max(np.trace(covariance[3:, 3:]) / 3, 0)]),
        )


def build_initial_velocities(headings: Array, up: Array) -> tuple[Array, Array]:
    """Return each mode's stationary velocity distribution: means (N, 3, 3) and covariances (3, 3, 3)."""
    covariances = _build_axial_matrices(up[None], _VELOCITY_SIGMAS**2, _VERTICAL_VELOCITY_SIGMA**2)[0]
    return _MEAN_SPEEDS[:, None] * headings[:, None], covariances


def build_mode_transitions(interval_s: Array) -> Array:
    """Return the probabilities (N, 3, 3) of each next mode (row) given the current one (column)."""
    persistence = np.exp(-_MODE_SWITCH_RATE_HZ * interval_s)[:, None, None]
    return persistence * np.eye(len(MODE_PROBABILITIES)) + (1 - persistence) * MODE_PROBABILITIES[:, None]


def discretize_dynamics(states: Array, step: MotionStep, headings: Array) -> tuple[Array, Array, Array]:
    """Return each mode's transition matrix (N, 3, 10, 10), additive input (N, 3, 10) and process noise covariance.

    `states` (N, 10) scale the odometry's noise. `step` has one row or N. `headings` (N, 3) are unit vectors.
    """
    interval_s = step.interval_s[:, None]
    horizontal = _discretize_velocity(interval_s, _VELOCITY_TIME_CONSTANTS_S, _VELOCITY_SIGMAS)
    vertical = _discretize_velocity(interval_s, _VERTICAL_TIME_CONSTANT_S, _VERTICAL_VELOCITY_SIGMA)
    gain, decay, velocity_noise = _build_axial_matrices(step.up, horizontal, vertical)
    error_decays = np.exp(-interval_s / _ERROR_TIME_CONSTANTS_S)[:, None]

    transitions = np.tile(np.eye(STATE_SIZE), (len(states), len(MODE_PROBABILITIES), 1, 1))
    transitions[..., POSITION, VELOCITY] = gain
    transitions[..., VELOCITY, VELOCITY] = decay
    transitions[..., POSITION, INVERSE_STATURE] = -step.displacement[:, None]
    transitions[..., _ERROR_STATES, _ERROR_STATES] = error_decays

    # A keypoint network can confuse front and back, so the velocity decides the heading's sign.
    signs = np.where(dot(headings, states[:, VELOCITY]) < -_MEAN_SPEEDS.max() / 2, -1, 1)
    mean_velocities = _MEAN_SPEEDS[:, None] * (signs[:, None] * headings)[:, None]
    inputs = np.zeros(transitions.shape[:-1])
    inputs[..., POSITION] = (interval_s - horizontal[0])[..., None] * mean_velocities
    inputs[..., VELOCITY] = (1 - horizontal[1])[..., None] * mean_velocities

    interval_s = interval_s[..., None, None]
    noise = np.zeros_like(transitions)
    noise[..., POSITION, POSITION] = velocity_noise * interval_s**2 / 3
    noise[..., POSITION, POSITION] += interval_s * _compute_position_diffusion(states, step)[:, None]
    noise[..., POSITION, VELOCITY] = velocity_noise * interval_s / 2
    noise[..., VELOCITY, POSITION] = velocity_noise * interval_s / 2
    noise[..., VELOCITY, VELOCITY] = velocity_noise
    noise[..., _ERROR_STATES, _ERROR_STATES] = 1 - error_decays**2
    return transitions, inputs, noise


def _discretize_velocity(interval_s: Array, time_constant_s: Array | float, sigma: Array | float) -> Array:
    """Return the stacked position gain, velocity decay and velocity noise of an Ornstein-Uhlenbeck velocity."""
    decay = np.exp(-interval_s / time_constant_s)
    return np.stack([time_constant_s * (1 - decay), decay, sigma**2 * (1 - decay**2)])


def _compute_position_diffusion(states: Array, step: MotionStep) -> Array:
    """Return the spectral density (N, 3, 3) of the position's random walk: hip sway and the odometry's error."""
    positions = states[:, POSITION]
    lever_matrices = dot(positions, positions)[:, None, None] * np.eye(3) - positions[:, :, None] * positions[:, None]
    odometry_covariances = states[:, INVERSE_STATURE, None, None] ** 2 * step.velocity_covariance
    odometry_covariances += step.angular_velocity_variance[:, None, None] * lever_matrices
    return _SWAY_SIGMA**2 * np.eye(3) + _ODOMETRY_CORRELATION_TIME_S * odometry_covariances


def _build_axial_matrices(up: Array, horizontal: Array, vertical: Array | float) -> Array:
    """Return the matrices (..., N, M, 3, 3) with the eigenvalue `vertical` along `up` (N, 3), and `horizontal` else."""
    vertical_projectors = (up[:, :, None] * up[:, None])[:, None]
    return horizontal[..., None, None] * np.eye(3) + (vertical - horizontal)[..., None, None] * vertical_projectors
