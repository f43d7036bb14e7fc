"""Train the pose prior: python -m training.train_prior DIRECTORY, where training/pack_cmu.py wrote DIRECTORY"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hierpose_ros.body.skeleton import JOINT_COUNT, LIMB_JOINTS, MEAN_STATURE_M
from hierpose_ros.lifting import prior
from hierpose_ros.lifting.prior import HIDDEN_STATE_SIZE, LAYER_WIDTH, STUDENT_T_DOF
from hierpose_ros.lifting.virtual_camera import FEATURE_COUNT
from training.examples import simulate_examples
from training.motion import MotionLibrary
from training.soap import SoapOptimizer

SEED = 0
BATCH_SIZE = 256
CHUNK_LENGTH = 6
"""The frame count of truncated backpropagation through time. The hidden state carries over between chunks."""
SEQUENCE_LENGTH = 4 * CHUNK_LENGTH
BATCHES_PER_ROUND = 6
WARM_UP_STEP_COUNT = 60
CLIP_WEIGHTS = {"salsa": 0.4, "dance": 0.5, "human subject": 0.4, "walk": 1.5, "sit": 2.0}

type Batch = dict[str, Tensor]


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.Linear(LAYER_WIDTH, LAYER_WIDTH)
        self.outer = nn.Linear(LAYER_WIDTH, LAYER_WIDTH)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.outer(functional.silu(self.inner(_apply_layer_norm(inputs))))


class PriorNetwork(nn.Module):
    """The differentiable implementation of `PosePrior`, over sequences. Attribute names are the keys of prior.npz."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURE_COUNT, LAYER_WIDTH)
        self.first = ResidualBlock()
        self.second = ResidualBlock()
        self.third = ResidualBlock()
        # The GRU's input-to-hidden and hidden-to-hidden weights, and the projection of its state.
        self.gates_now = nn.Linear(LAYER_WIDTH, 3 * HIDDEN_STATE_SIZE)
        self.gates_before = nn.Linear(HIDDEN_STATE_SIZE, 3 * HIDDEN_STATE_SIZE)
        self.recall = nn.Linear(HIDDEN_STATE_SIZE, LAYER_WIDTH)
        self.head = nn.Linear(LAYER_WIDTH, prior.OUTPUT_COUNT)
        nn.init.zeros_(self.head.weight)
        with torch.no_grad():
            self.head.bias.zero_()
            self.head.bias[prior.LOG_SIGMA_LATERAL.start : prior.LOG_SIGMA_DEPTH.stop] = -2.5
            self.head.bias[prior.LOG_SIGMA_ROOT :] = -2.0

    def load_weights(self, path: Path) -> None:
        with np.load(path) as archive:
            self.load_state_dict({name: torch.from_numpy(archive[name]) for name in archive})

    def forward(self, features: Tensor, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs (N, T, OUTPUT_COUNT) for `features` (N, T, FEATURE_COUNT), and the last hidden state."""
        activations = self.first(self.embed(features))
        hidden_states = []
        for input_terms in self.gates_now(_apply_layer_norm(activations)).unbind(1):
            hidden_state = self._apply_gru(input_terms, hidden_state)
            hidden_states.append(hidden_state)
        activations = self.third(self.second(activations + self.recall(torch.stack(hidden_states, 1))))
        return self.head(_apply_layer_norm(activations)), hidden_state.detach()

    def _apply_gru(self, input_terms: Tensor, hidden_state: Tensor) -> Tensor:
        hidden_terms = self.gates_before(hidden_state)
        gates = torch.sigmoid(input_terms[:, HIDDEN_STATE_SIZE:] + hidden_terms[:, HIDDEN_STATE_SIZE:])
        reset_gate, update_gate = gates.chunk(2, -1)
        candidate = torch.tanh(input_terms[:, :HIDDEN_STATE_SIZE] + reset_gate * hidden_terms[:, :HIDDEN_STATE_SIZE])
        return candidate + update_gate * (hidden_state - candidate)


def _apply_layer_norm(inputs: Tensor) -> Tensor:
    return functional.layer_norm(inputs, (LAYER_WIDTH,))


def _compute_joint_errors(output: Tensor, batch: Batch) -> Tensor:
    return output[..., prior.JOINT_OFFSETS].unflatten(-1, (JOINT_COUNT, 3)) - batch["offsets"]


def _compute_sigma_loss(squared_error: Tensor, log_sigma: Tensor) -> Tensor:
    """Return the mean Student's t negative log likelihood.

    The error is detached, so this trains only the sigma and does not down-weight hard examples in the pose loss.
    """
    normalized_error = squared_error.detach() / STUDENT_T_DOF / (2 * log_sigma).exp()
    return (log_sigma + (STUDENT_T_DOF + 1) / 2 * torch.log1p(normalized_error)).mean()


def compute_loss(output: Tensor, batch: Batch) -> Tensor:
    """Return the weighted sum of the regression errors and the sigmas' negative log likelihoods."""
    joint_errors = _compute_joint_errors(output, batch)
    root_errors = output[..., prior.ROOT_KEYPOINT] - batch["root_keypoint"]
    size_errors = output[..., prior.LOG_SIZE] - batch["log_size"]
    foot_height_errors = output[..., prior.FOOT_HEIGHT] - batch["foot_height"]
    elevation_errors = output[..., prior.ELEVATION] - batch["elevation"]
    regression_loss = (
        joint_errors.norm(dim=-1).mean()
        + 0.5 * joint_errors.diff(dim=1).norm(dim=-1).mean()
        + 0.1 * root_errors.norm(dim=-1).mean()
        + 0.3 * size_errors.abs().mean()
        + 0.1 * foot_height_errors.abs().mean()
        + 0.04 * elevation_errors.abs().mean()
    )
    sigma_loss = (
        3 * _compute_sigma_loss(joint_errors[..., :2].square().mean(-1), output[..., prior.LOG_SIGMA_LATERAL])
        + 3 * _compute_sigma_loss(joint_errors[..., 2].square(), output[..., prior.LOG_SIGMA_DEPTH])
        + _compute_sigma_loss(root_errors.square().mean(-1), output[..., prior.LOG_SIGMA_ROOT])
        + _compute_sigma_loss(size_errors.square(), output[..., prior.LOG_SIGMA_SIZE])
        + _compute_sigma_loss(foot_height_errors.square(), output[..., prior.LOG_SIGMA_FOOT_HEIGHT])
        + _compute_sigma_loss(elevation_errors.square(), output[..., prior.LOG_SIGMA_ELEVATION])
    )
    return regression_loss + 0.002 * sigma_loss


def sample_sequences(library: MotionLibrary, rng: np.random.Generator, count: int) -> Batch:
    """Simulate `count` sequences, as tensors keyed by the fields of `Examples`."""
    examples = asdict(simulate_examples(library, rng, count, SEQUENCE_LENGTH))
    return {name: torch.from_numpy(values.astype(np.float32)) for name, values in examples.items()}


def iterate_chunks(sequences: Batch) -> Iterator[tuple[slice, Batch]]:
    """Yield row slices and their chunks in time-major order, so that consecutive steps train on different people."""
    for first_frame in range(0, SEQUENCE_LENGTH, CHUNK_LENGTH):
        frames = slice(first_frame, first_frame + CHUNK_LENGTH)
        for first_row in range(0, len(sequences["offsets"]), BATCH_SIZE):
            rows = slice(first_row, first_row + BATCH_SIZE)
            yield rows, {name: values[rows, frames] for name, values in sequences.items()}


@torch.no_grad()
def format_validation_errors(network: PriorNetwork, sequences: Batch) -> str:
    output, _ = network(sequences["features"], torch.zeros(len(sequences["offsets"]), HIDDEN_STATE_SIZE))
    errors_mm = 1000 * MEAN_STATURE_M * _compute_joint_errors(output, sequences)[:, :, LIMB_JOINTS].norm(dim=-1)
    size_error_percent = 100 * (output[..., prior.LOG_SIZE] - sequences["log_size"]).abs().mean()
    return (
        f"validation MPJPE {errors_mm[:, 0].mean():.1f} mm in the first frame, "
        f"{errors_mm[:, CHUNK_LENGTH:].mean():.1f} mm after {CHUNK_LENGTH} frames; size {size_error_percent:.1f} %"
    )


def train_prior(
    data_directory: Path, round_count: int, learning_rate: float, initial_path: Path | None, output_path: Path
) -> None:
    """Train from the weights in `initial_path`, or from scratch. Save the weights every 10 rounds and at the end."""
    torch.manual_seed(SEED)
    torch.set_flush_denormal(True)
    rng = np.random.default_rng(SEED)
    library, validation_library = (
        MotionLibrary(data_directory, validation=validation, clip_weights=CLIP_WEIGHTS, is_looped=True)
        for validation in (False, True)
    )
    validation_sequences = sample_sequences(validation_library, rng, 600)
    network = PriorNetwork()
    if initial_path:
        network.load_weights(initial_path)
    print(f"0/{round_count} {format_validation_errors(network, validation_sequences)}", flush=True)
    optimizer = SoapOptimizer(list(network.parameters()))
    step_count = round_count * BATCHES_PER_ROUND * SEQUENCE_LENGTH // CHUNK_LENGTH
    learning_rates = iter(np.interp(range(step_count), (-1, WARM_UP_STEP_COUNT, step_count), (0, learning_rate, 0)))
    for round_number in range(1, round_count + 1):
        hidden_states = torch.zeros(BATCH_SIZE * BATCHES_PER_ROUND, HIDDEN_STATE_SIZE)
        for rows, batch in iterate_chunks(sample_sequences(library, rng, len(hidden_states))):
            output, hidden_states[rows] = network(batch["features"], hidden_states[rows].clone())
            network.zero_grad()
            compute_loss(output, batch).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5, error_if_nonfinite=True)
            optimizer.step(next(learning_rates))
        if round_number % 10 == 0 or round_number == round_count:
            print(f"{round_number}/{round_count} {format_validation_errors(network, validation_sequences)}", flush=True)
            np.savez(output_path, **{name: values.half().numpy() for name, values in network.state_dict().items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the directory that contains cmu_mocap.npz")
    parser.add_argument("--rounds", type=int, default=1500, help="each round simulates 36,864 new frames")
    parser.add_argument("--learning-rate", type=float, default=1e-3, help="the peak of the schedule")
    parser.add_argument("--initial", type=Path, help="the weights file to start from; the default is random weights")
    parser.add_argument("--out", type=Path, default=prior.WEIGHTS_PATH, help="the weights file to write")
    arguments = parser.parse_args()
    train_prior(arguments.data_directory, arguments.rounds, arguments.learning_rate, arguments.initial, arguments.out)
