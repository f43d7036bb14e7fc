"""A Kalman filter on one person's image box."""

import numpy as np

from hierpose_ros.utils.arrays import Array

# Sigmas of center x, top, width and height, relative to the longer side of the box.
_MEASUREMENT_SIGMAS = np.array([0.017, 0.017, 0.035, 0.025])
_OCCLUSION_SIGMAS = np.array([0.12, 0.12, 0.25, 0.5])
"""Added at an occluded fraction of 1: the networks box only what is visible."""
_POSITION_NOISE = np.array([0.1, 0.08, 0.15, 0.1])
"""The random walk over one second that is independent of velocity: strides, and the camera's bounce."""
_FLOW_NOISE = np.array([0.06, 0.05])
"""Replaces _POSITION_NOISE while optical flow moves the box."""
_VELOCITY_NOISE = np.array([0.3, 0.08, 0.07, 0.18])
_INITIAL_VELOCITY_SIGMAS = np.array([1.5, 0.2, 0.05, 0.15])
_FLOW_VELOCITY_TIME_CONSTANT_S = 0.3
_MAX_GROWTH_RATE = 1.5
"""Of the height, per second, relative to the size."""
_SHRINK_VARIANCE_FACTOR = 2.0
"""For a width or height under the prediction: networks truncate a person more often than they enlarge one."""


class BoxFilter:
    """Four independent constant-velocity filters, on center x, top, width and height in pixels.

    `mean` is (4, 2), each value with its rate, and `covariance` (4, 2, 2). A box measures the four values directly.
    The top and not the center is a state, so that an occluder of the legs corrupts only the height. Optical flow, where
    there is any, is a control input that replaces the velocity of the position.
    """

    def __init__(self, box: Array, occluded_fraction: float) -> None:
        self.mean = np.column_stack([to_measurement(box), np.zeros(4)])
        self.covariance = np.zeros((4, 2, 2))
        self.covariance[:, 0, 0] = compute_measurement_variances(self.size, occluded_fraction)
        self.covariance[:, 1, 1] = (self.size * _INITIAL_VELOCITY_SIGMAS) ** 2
        self._age_s = 0.0

    @property
    def box(self) -> Array:
        x, top, width, height = self.mean[:, 0].tolist()
        half_width = max(width, 1) / 2
        return np.array([x - half_width, top, x + half_width, top + max(height, 1)])

    @property
    def size(self) -> float:
        """The longer side."""
        return max(self.mean[2, 0], self.mean[3, 0], 1.0)

    def predict_state(self, interval_s: float, background_flow: Array, person_flow: Array | None) -> None:
        """Move by `person_flow`, or without it by the velocity plus `background_flow`. Both are pixel shifts."""
        size = self.size
        transition = np.tile([[1, interval_s], [0, 1]], (4, 1, 1))
        position_noise = _POSITION_NOISE.copy()
        control = np.zeros((4, 2))
        control[:2, 0] = background_flow
        if person_flow is not None:
            # The velocity is a running mean of the flow, over the track's life until that exceeds the time constant.
            decay = min(np.exp(-interval_s / _FLOW_VELOCITY_TIME_CONSTANT_S), self._age_s / (self._age_s + interval_s))
            transition[:2] = [[1, 0], [0, decay]]
            position_noise[:2] = _FLOW_NOISE
            control[:2, 0] = person_flow
            control[:2, 1] = (1 - decay) * (person_flow - background_flow) / interval_s
        self.mean = (transition @ self.mean[..., None])[..., 0] + control
        self.covariance = transition @ self.covariance @ transition.swapaxes(1, 2)
        self.covariance[:, 0, 0] += (size * position_noise) ** 2 * interval_s
        self.covariance[:, 1, 1] += (size * _VELOCITY_NOISE) ** 2 * interval_s
        self._age_s += interval_s

    def apply_perspective(self, interval_s: float) -> None:
        """Scale the rates as they grow over `interval_s` for a person who approaches or recedes at constant speed."""
        self.mean[:, 1] *= self._get_speedup(interval_s)

    def predict_shift(self, interval_s: float) -> Array:
        """Return the (2,) shift that the velocity predicts, in addition to the background's."""
        return interval_s * self._get_speedup(interval_s) * self.mean[:2, 1]

    def _get_speedup(self, interval_s: float) -> float:
        """Return the factor by which all rates grow: under perspective, they are proportional to the squared size."""
        growth_rate = np.clip(self.mean[3, 1] / self.size, -_MAX_GROWTH_RATE, _MAX_GROWTH_RATE)
        return float(np.exp(2 * growth_rate * min(interval_s, _FLOW_VELOCITY_TIME_CONSTANT_S)))

    def update_state(self, box: Array, occluded_fraction: float) -> None:
        """Update with a measured `box`, of which `occluded_fraction` is behind other people."""
        residual = to_measurement(box) - self.mean[:, 0]
        variances = compute_measurement_variances(self.size, occluded_fraction)
        variances[2:] *= np.where(residual[2:] < 0, _SHRINK_VARIANCE_FACTOR, 1)
        kalman_gain = self.covariance[:, :, 0] / (self.covariance[:, 0, 0] + variances)[:, None]
        self.mean = self.mean + kalman_gain * residual[:, None]
        self.covariance = self.covariance - kalman_gain[:, :, None] * self.covariance[:, None, 0]


def to_measurement(boxes: Array) -> Array:
    """Convert (..., 4) corners to center x, top, width and height."""
    x1, y1, x2, y2 = np.moveaxis(boxes, -1, 0)
    return np.stack([(x1 + x2) / 2, y1, x2 - x1, y2 - y1], axis=-1)


def compute_measurement_variances(size: Array | float, occluded_fraction: Array | float) -> Array:
    """Return (..., 4): the variances of `to_measurement`'s values for a box whose longer side is `size`."""
    return size**2 * (_MEASUREMENT_SIGMAS**2 + (occluded_fraction * _OCCLUSION_SIGMAS) ** 2)
