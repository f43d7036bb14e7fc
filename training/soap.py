"""One-sided SOAP (Vyas et al., 2024): Adam in the eigenbasis of the covariance of each layer's input-side gradients.

Its cost is a fraction of a training step's on a CPU, where Muon's Newton-Schulz iterations would dominate.
"""

import torch
from torch import Tensor

MOMENTUM_DECAY = 0.9
VARIANCE_DECAY = 0.98
COVARIANCE_DECAY = 0.95
COVARIANCE_PERIOD = 2
BASIS_PERIOD = 24
"""In steps, like COVARIANCE_PERIOD."""
WEIGHT_DECAY = 0.02


class SoapOptimizer:
    """Optimizes matrices (outputs, inputs) in a rotated input basis, and vectors with plain Adam."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._states = [_ParameterState(parameter) for parameter in parameters]
        self._step_count = 0

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for state in self._states:
            state.update_parameter(self._step_count, learning_rate)
        self._step_count += 1


class _ParameterState:
    """Adam's moments of one parameter, which for a matrix are in the coordinates of `_basis`."""

    def __init__(self, parameter: Tensor) -> None:
        self._parameter = parameter
        self._momentum = torch.zeros_like(parameter)
        self._variance = torch.zeros_like(parameter)
        self._basis = torch.eye(parameter.shape[-1])
        self._covariance = torch.zeros_like(self._basis)

    def update_parameter(self, step_index: int, learning_rate: float) -> None:
        gradient = self._parameter.grad
        is_matrix = gradient.ndim == 2
        if is_matrix:
            self._update_basis(gradient, step_index)
            gradient = gradient @ self._basis
        self._momentum.lerp_(gradient, 1 - MOMENTUM_DECAY)
        self._variance.lerp_(gradient.square(), 1 - VARIANCE_DECAY)
        bias_correction = (1 - VARIANCE_DECAY ** (step_index + 1)) ** 0.5 / (1 - MOMENTUM_DECAY ** (step_index + 1))
        direction = self._momentum / self._variance.sqrt().add_(1e-9)
        if is_matrix:
            direction = direction @ self._basis.T
        self._parameter.mul_(1 - learning_rate * WEIGHT_DECAY).sub_(direction, alpha=learning_rate * bias_correction)

    def _update_basis(self, gradient: Tensor, step_index: int) -> None:
        """Accumulate the covariance. Periodically refine its eigenvectors by one step of orthogonal iteration."""
        if step_index % COVARIANCE_PERIOD == 0:
            self._covariance.addmm_(gradient.T, gradient, beta=COVARIANCE_DECAY)
        if step_index == 0:
            self._basis = torch.linalg.eigh(self._covariance).eigenvectors.flip(1)
        elif step_index % BASIS_PERIOD == 0:
            projected = self._covariance @ self._basis
            order = (projected * self._basis).sum(0).argsort(descending=True)
            basis = torch.linalg.qr(projected[:, order]).Q
            rotation = self._basis.T @ basis
            self._momentum = self._momentum @ rotation
            self._variance = self._variance @ rotation.square()
            self._basis = basis
