"""The learned prior: a small recurrent network from 2D keypoints to a 3D pose and its uncertainty.

training/train_prior.py produces the weights, and docs/prior.md is their model card.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from hierpose_ros.body.skeleton import JOINT_COUNT, MIRRORED_JOINTS
from hierpose_ros.lifting.virtual_camera import VirtualCamera, build_features
from hierpose_ros.utils.arrays import Array, Table, normalize_vectors, rotate_vectors

WEIGHTS_PATH = Path(__file__).with_name("prior.npz")
LAYER_WIDTH = 384
HIDDEN_STATE_SIZE = 192
STUDENT_T_DOF = 8
"""The network's sigmas are the scale parameters of Student's t distributions with this many degrees of freedom."""

# The layout of the network's output. Lengths are in statures, in the virtual camera's axes.
JOINT_OFFSETS = slice(0, 3 * JOINT_COUNT)
LOG_SIGMA_LATERAL = slice(JOINT_OFFSETS.stop, JOINT_OFFSETS.stop + JOINT_COUNT)
LOG_SIGMA_DEPTH = slice(LOG_SIGMA_LATERAL.stop, LOG_SIGMA_LATERAL.stop + JOINT_COUNT)
ROOT_KEYPOINT = slice(LOG_SIGMA_DEPTH.stop, LOG_SIGMA_DEPTH.stop + 2)
LOG_SIZE, FOOT_HEIGHT, ELEVATION = range(ROOT_KEYPOINT.stop, ROOT_KEYPOINT.stop + 3)
LOG_SIGMA_ROOT, LOG_SIGMA_SIZE, LOG_SIGMA_FOOT_HEIGHT, LOG_SIGMA_ELEVATION = range(ELEVATION + 1, ELEVATION + 5)
OUTPUT_COUNT = LOG_SIGMA_ELEVATION + 1


def _build_mirror_mapping() -> tuple[Array, Array]:
    """Return the column order and signs that flip an output horizontally and swap its left and right joints."""
    columns = np.arange(OUTPUT_COUNT)
    for per_joint in (JOINT_OFFSETS, LOG_SIGMA_LATERAL, LOG_SIGMA_DEPTH):
        columns[per_joint] = columns[per_joint].reshape(JOINT_COUNT, -1)[MIRRORED_JOINTS].ravel()
    signs = np.ones(OUTPUT_COUNT)
    signs[JOINT_OFFSETS][::3] = -1
    signs[ROOT_KEYPOINT.start] = -1
    return columns, signs


_MIRRORED_COLUMNS, _MIRRORED_SIGNS = _build_mirror_mapping()


@dataclass(frozen=True)
class PosePrediction(Table):
    """N people's poses as predicted from one view, in the frame of the rays and in units of each person's stature."""

    offsets: Array
    """(N, 17, 3): the joints relative to the mid-hip."""
    offset_covariances: Array
    """(N, 17, 3, 3)."""
    bearing: Array
    """(N, 3): the unit ray to the mid-hip."""
    bearing_sigma: Array
    """(N,), in radians."""
    log_range: Array
    """(N,): the logarithm of the distance to the mid-hip."""
    log_range_sigma: Array
    foot_height: Array
    """(N,): the height of the lowest limb joint above the supporting surface."""
    foot_height_sigma: Array
    up: Array
    """(N, 3): the up vector, as estimated from the pose."""
    up_sigma: Array
    """(N,), in radians."""
    hidden_state: Array
    """(N, 2 * HIDDEN_STATE_SIZE): the recurrent state to pass with the same people's next keypoints."""


class PosePrior:
    """NumPy inference of the network. Layer names are those of `PriorNetwork` in training/train_prior.py."""

    def __init__(self, weights_path: Path = WEIGHTS_PATH) -> None:
        with np.load(weights_path) as archive:
            self._weights = {name: np.ascontiguousarray(archive[name].T, dtype=np.float32) for name in archive}

    def predict_poses(
        self, camera: VirtualCamera, hidden_state: Array, interval_s: Array, up_sigma: float
    ) -> PosePrediction:
        """Predict N poses. For a new person, pass `make_initial_hidden_state` and an `interval_s` of MAX_INTERVAL_S.

        `up_sigma` is the error, in radians, of the up vector that oriented `camera`.
        """
        # Flip augmentation: averaging over the mirror image lowers the error and removes any left/right bias.
        features = np.concatenate(
            [build_features(variant, interval_s, up_sigma) for variant in (camera, camera.mirror_keypoints())]
        )
        outputs, hidden_states = self._run_network(features, np.concatenate(np.hsplit(hidden_state, 2)))
        original_output, mirrored_output = np.vsplit(outputs.astype(np.float64), 2)
        output = (original_output + mirrored_output[:, _MIRRORED_COLUMNS] * _MIRRORED_SIGNS) / 2
        return _decode_output(output, camera, np.hstack(np.vsplit(hidden_states, 2)))

    def _run_network(self, features: Array, hidden_state: Array) -> tuple[Array, Array]:
        """Run one time step, and return the output (N, OUTPUT_COUNT) and the new hidden state."""
        activations = self._apply_residual_block("first", self._apply_linear("embed", features))
        hidden_state = self._apply_gru(_apply_layer_norm(activations), hidden_state)
        activations = activations + self._apply_linear("recall", hidden_state)
        activations = self._apply_residual_block("second", activations)
        activations = self._apply_residual_block("third", activations)
        return self._apply_linear("head", _apply_layer_norm(activations)), hidden_state

    def _apply_linear(self, name: str, inputs: Array) -> Array:
        return inputs @ self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def _apply_residual_block(self, name: str, inputs: Array) -> Array:
        activations = self._apply_linear(f"{name}.inner", _apply_layer_norm(inputs))
        return inputs + self._apply_linear(f"{name}.outer", activations * expit(activations))

    def _apply_gru(self, inputs: Array, hidden_state: Array) -> Array:
        """Return the next hidden state of a gated recurrent unit."""
        input_terms = self._apply_linear("gates_now", inputs)
        hidden_terms = self._apply_linear("gates_before", hidden_state)
        gates = expit(input_terms[:, HIDDEN_STATE_SIZE:] + hidden_terms[:, HIDDEN_STATE_SIZE:])
        reset_gate = gates[:, :HIDDEN_STATE_SIZE]
        update_gate = gates[:, HIDDEN_STATE_SIZE:]
        candidate = np.tanh(input_terms[:, :HIDDEN_STATE_SIZE] + reset_gate * hidden_terms[:, :HIDDEN_STATE_SIZE])
        return candidate + update_gate * (hidden_state - candidate)


def make_initial_hidden_state(person_count: int) -> Array:
    """Return the hidden state of new people. Its first half is for the person, its second for the mirror image."""
    return np.zeros((person_count, 2 * HIDDEN_STATE_SIZE), np.float32)


def _decode_output(output: Array, camera: VirtualCamera, hidden_state: Array) -> PosePrediction:
    """Convert the network's `output` from the virtual camera to the frame of the rays."""
    down = camera.axes[:, 1]
    forward = camera.axes[:, 2]
    lateral_variances = np.exp(2 * output[:, LOG_SIGMA_LATERAL, None, None])
    depth_variances = np.exp(2 * output[:, LOG_SIGMA_DEPTH, None, None])
    depth_projector = (forward[:, :, None] * forward[:, None, :])[:, None]
    scale_matrices = lateral_variances * (np.eye(3) - depth_projector) + depth_variances * depth_projector
    root_ray = np.column_stack([output[:, ROOT_KEYPOINT] * camera.keypoint_scale[:, None], np.ones(len(output))])
    elevation = output[:, ELEVATION, None]
    return PosePrediction(
        offsets=output[:, JOINT_OFFSETS].reshape(-1, JOINT_COUNT, 3) @ camera.axes,
        offset_covariances=scale_matrices * STUDENT_T_DOF / (STUDENT_T_DOF - 2),
        bearing=rotate_vectors(camera.axes.swapaxes(-1, -2), normalize_vectors(root_ray)),
        bearing_sigma=np.exp(output[:, LOG_SIGMA_ROOT]) * camera.keypoint_scale,
        log_range=output[:, LOG_SIZE] - np.log(4 * camera.keypoint_scale),
        log_range_sigma=np.exp(output[:, LOG_SIGMA_SIZE]),
        foot_height=output[:, FOOT_HEIGHT],
        foot_height_sigma=np.exp(output[:, LOG_SIGMA_FOOT_HEIGHT]),
        up=np.sin(elevation) * forward - np.cos(elevation) * down,
        up_sigma=np.exp(output[:, LOG_SIGMA_ELEVATION]),
        hidden_state=hidden_state,
    )


def _apply_layer_norm(inputs: Array) -> Array:
    centered = inputs - inputs.mean(-1, keepdims=True)
    return centered / np.sqrt(np.square(centered).mean(-1, keepdims=True) + 1e-5)
