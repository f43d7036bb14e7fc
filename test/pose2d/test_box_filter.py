import numpy as np
from filterpy.kalman import KalmanFilter
from scipy.linalg import block_diag

from hierpose_ros.pose2d import box_filter
from hierpose_ros.pose2d.box_filter import BoxFilter, compute_measurement_variances, to_measurement


def test_predict_and_update_match_filterpy():
    box = np.array([100.0, 50, 140, 170])
    ours = BoxFilter(box, 0.0)
    reference = KalmanFilter(dim_x=8, dim_z=4)
    reference.x = ours.mean.ravel()
    reference.P = block_diag(*ours.covariance)
    reference.F = np.kron(np.eye(4), [[1, 0.1], [0, 1]])
    reference.H = np.kron(np.eye(4), [[1, 0]])
    process_sigmas = np.column_stack([box_filter._POSITION_NOISE, box_filter._VELOCITY_NOISE]).ravel()
    for step in range(1, 6):
        reference.predict(Q=np.diag(0.1 * (ours.size * process_sigmas) ** 2))
        ours.predict_state(0.1, np.zeros(2), None)
        measured_box = box + step**2 * np.array([3, 0, 4, 2])  # Growing, so the noise of shrinking does not apply.
        reference.update(to_measurement(measured_box), R=np.diag(compute_measurement_variances(ours.size, 0.2)))
        ours.update_state(measured_box, 0.2)
        np.testing.assert_allclose(ours.mean.ravel(), reference.x)
        np.testing.assert_allclose(block_diag(*ours.covariance), reference.P, atol=1e-9)


def test_an_occluder_of_the_legs_barely_moves_the_box():
    box = np.array([100.0, 50, 140, 170])
    tracked = BoxFilter(box, 0.0)
    for _ in range(10):
        tracked.predict_state(0.1, np.zeros(2), None)
        tracked.update_state(box, 0.0)
    tracked.predict_state(0.1, np.zeros(2), None)
    tracked.update_state(box - (0, 0, 0, 60), 0.5)
    np.testing.assert_allclose(tracked.box, box, atol=1)
