"""The motion model of joints and body centers, shared by the lifting and fusion filters."""

import math
from typing import NamedTuple

from hierpose_ros.utils.jit import compile_kernel


class DampedVelocityStep(NamedTuple):
    """One prediction step for the state [position, velocity] along any axis.

    The transition matrix is [[1, position_gain_s], [0, velocity_decay]]. The process noise covariance is
    [[position_noise, cross_noise], [cross_noise, velocity_noise]] times the spectral density of the acceleration.
    """

    position_gain_s: float
    velocity_decay: float
    position_noise: float
    cross_noise: float
    velocity_noise: float


@compile_kernel
def discretize_damped_velocity(interval_s: float, time_constant_s: float) -> DampedVelocityStep:
    """Discretize a position whose velocity is an Ornstein-Uhlenbeck process with the given time constant.

    Every term is exact except `position_noise`. Its approximation is exact as `interval_s` tends to zero, and falls
    to a third of the exact value for intervals much longer than `time_constant_s`.
    """
    velocity_decay = math.exp(-interval_s / time_constant_s)
    position_gain_s = time_constant_s * (1 - velocity_decay)
    return DampedVelocityStep(
        position_gain_s,
        velocity_decay,
        interval_s * position_gain_s**2 / 3,
        position_gain_s**2 / 2,
        time_constant_s * (1 - velocity_decay**2) / 2,
    )
