"""Each person's pose over time: the temporal term of eq. 21 as a Kalman filter, and their build."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hierpose_ros.body.bones import impose_bone_lengths
from hierpose_ros.body.skeleton import JOINT_COUNT, JOINT_PROCESS_NOISE, JOINT_VELOCITY_TIME_CONSTANT_S
from hierpose_ros.filtering.motion_models import discretize_damped_velocity
from hierpose_ros.lifting.build import Build, LengthMeasurements
from hierpose_ros.utils.arrays import Array, Table

WHITE_NOISE_FRACTION = 0.35
"""The fraction of a measured joint's sigma that is independent between frames. Filtering cannot remove the rest."""
JOINT_DEFINITION_SIGMA = 0.014
"""In statures: how far keypoint sources differ in where they put a joint relative to the mid-hip. It is constant over
a track, and the pose follows its keypoints, so it adds to the published covariance."""
_INITIAL_OFFSET_VARIANCE = 1e4
_MAX_DRIFT_TIME_S = 0.12  # Times JOINT_PROCESS_NOISE, this caps the sigma that prediction adds to a joint.


@dataclass(frozen=True)
class JointFilter(Table):
    """Kalman filters on N people's joints, relative to the mid-hip, in world axes and in statures.

    Each coordinate of each joint has the state [offset, velocity], with a damped velocity, and its offset is measured
    directly. The measurement noise is isotropic, so a joint's three coordinates share one covariance.
    """

    offsets: Array
    """(N, 17, 3)."""
    velocities: Array
    """(N, 17, 3)."""
    state_covariances: Array
    """(N, 17, 2, 2): of [offset, velocity]. They account for the white part of the measurement error only."""
    measurement_covariances: Array
    """(N, 17, 3, 3): the posterior covariances of the latest solved pose."""
    build: Build

    @classmethod
    def create_uninitialized(cls, person_count: int) -> Self:
        """Create filters with an uninformative prior, so that the first `update_state` sets the offsets."""
        shape = (person_count, JOINT_COUNT)
        state_covariances = np.zeros((*shape, 2, 2))
        state_covariances[..., 0, 0] = _INITIAL_OFFSET_VARIANCE
        state_covariances[..., 1, 1] = JOINT_PROCESS_NOISE**2 * JOINT_VELOCITY_TIME_CONSTANT_S
        return cls(
            offsets=np.zeros((*shape, 3)),
            velocities=np.zeros((*shape, 3)),
            state_covariances=state_covariances,
            measurement_covariances=np.zeros((*shape, 3, 3)),
            build=Build.create_uninitialized(person_count),
        )

    def apply_rotation(self, rotation: Array) -> Self:
        """Return the filters in the world axes that `rotation` (3, 3) maps the current ones to."""
        return replace(
            self,
            offsets=self.offsets @ rotation.T,
            velocities=self.velocities @ rotation.T,
            measurement_covariances=rotation @ self.measurement_covariances @ rotation.T,
        )

    def predict_state(self, interval_s: float) -> Self:
        """Return the filters after the Kalman prediction over `interval_s`."""
        step = discretize_damped_velocity(interval_s, JOINT_VELOCITY_TIME_CONSTANT_S)
        transition = np.array([[1, step.position_gain_s], [0, step.velocity_decay]])
        unit_noise = np.array([[step.position_noise, step.cross_noise], [step.cross_noise, step.velocity_noise]])
        process_noise = JOINT_PROCESS_NOISE[:, None, None] ** 2 * unit_noise
        return replace(
            self,
            offsets=self.offsets + step.position_gain_s * self.velocities,
            velocities=step.velocity_decay * self.velocities,
            state_covariances=transition @ self.state_covariances @ transition.T + process_noise,
        )

    def update_state(self, offsets: Array, covariances: Array) -> Self:
        """Return the filters after the Kalman update with measured `offsets` (N, 17, 3) and their `covariances`."""
        prior_covariances = self.state_covariances
        noise = WHITE_NOISE_FRACTION**2 * np.einsum("njii->nj", covariances) / 3
        kalman_gain = prior_covariances[..., 0] / (prior_covariances[..., 0, 0] + noise)[..., None]
        residual = offsets - self.offsets
        return replace(
            self,
            offsets=self.offsets + kalman_gain[..., :1] * residual,
            velocities=self.velocities + kalman_gain[..., 1:] * residual,
            state_covariances=prior_covariances - kalman_gain[..., :, None] * prior_covariances[..., None, 0, :],
            measurement_covariances=covariances,
        )

    def update_build(self, measurements: LengthMeasurements, stature: Array, interval_s: Array) -> Self:
        """Return the filters after `Build.update_estimate`."""
        return replace(self, build=self.build.update_estimate(measurements, stature, interval_s))

    def compute_metric_pose(self, *, impose_lengths: bool) -> tuple[Array, Array]:
        """Return the offsets (N, 17, 3) and their total covariances (N, 17, 3, 3), in meters."""
        offsets = impose_bone_lengths(self.offsets, self.build.bone_lengths) if impose_lengths else self.offsets
        variances = np.minimum(self.state_covariances[..., 0, 0], (_MAX_DRIFT_TIME_S * JOINT_PROCESS_NOISE) ** 2)
        covariances = self.measurement_covariances + (variances + JOINT_DEFINITION_SIGMA**2)[..., None, None] * np.eye(
            3
        )
        stature = self.build.stature[:, None, None]
        return offsets * stature, covariances * stature[..., None] ** 2
