import numpy as np
import pytest
from filterpy.common import van_loan_discretization
from filterpy.kalman import KalmanFilter

from hierpose_ros.body.skeleton import (
    JOINT_COUNT,
    JOINT_PROCESS_NOISE,
    JOINT_VELOCITY_TIME_CONSTANT_S,
    LEFT_HIP,
    LEFT_WRIST,
)
from hierpose_ros.filtering.motion_models import discretize_damped_velocity
from hierpose_ros.lifting.joint_filter import WHITE_NOISE_FRACTION, JointFilter


@pytest.mark.parametrize("joint", [LEFT_WRIST, LEFT_HIP])
def test_prediction_and_update_match_filterpy(joint):
    rng = np.random.default_rng(0)
    joint_filter = JointFilter.create_uninitialized(2)
    reference = KalmanFilter(dim_x=6, dim_z=3)
    reference.x = np.zeros(6)
    reference.P = np.kron(joint_filter.state_covariances[1, joint], np.eye(3))
    reference.H = np.eye(3, 6)
    dynamics = np.array([[0, 1], [0, -1 / JOINT_VELOCITY_TIME_CONSTANT_S]])

    for interval_s in rng.uniform(0.01, 0.2, 20):
        offsets = rng.normal(0, 0.1, (2, JOINT_COUNT, 3))
        variances = rng.uniform(1e-4, 1e-2, (2, JOINT_COUNT, 3))
        joint_filter = joint_filter.predict_state(interval_s).update_state(offsets, variances[..., None] * np.eye(3))

        transition, noise = van_loan_discretization(dynamics, np.array([[0], [1]]), interval_s)
        noise[0, 0] = discretize_damped_velocity(interval_s, JOINT_VELOCITY_TIME_CONSTANT_S).position_noise
        reference.predict(
            F=np.kron(transition, np.eye(3)), Q=JOINT_PROCESS_NOISE[joint] ** 2 * np.kron(noise, np.eye(3))
        )
        reference.update(offsets[1, joint], R=WHITE_NOISE_FRACTION**2 * variances[1, joint].mean())
        state = np.r_[joint_filter.offsets[1, joint], joint_filter.velocities[1, joint]]
        assert state == pytest.approx(reference.x, rel=1e-5)
        assert np.kron(joint_filter.state_covariances[1, joint], np.eye(3)) == pytest.approx(reference.P, rel=1e-5)
