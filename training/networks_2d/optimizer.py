"""The Muon optimizer, batched over weights of equal shape."""

import torch
from torch import Tensor, nn

WEIGHT_DECAY = 0.06


def orthogonalize(matrices: Tensor) -> Tensor:
    """Apply five Newton-Schulz iterations to a batch of matrices."""
    is_tall = matrices.shape[-2] > matrices.shape[-1]
    matrices = (matrices.mT if is_tall else matrices).to(torch.bfloat16 if matrices.is_cuda else torch.float32)
    matrices = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(
            matrices, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445
        )
    return matrices.mT if is_tall else matrices


class MuonOptimizer:
    """Muon on hidden weight matrices, scaled to AdamW's update size; AdamW on the remaining parameters."""

    def __init__(self, network: nn.Module) -> None:
        self._groups: dict[torch.Size, list[Tensor]] = {}
        remaining = []
        for name, parameter in network.named_parameters():
            if name.endswith(".weight") and parameter.ndim > 1 and min(parameter.shape[:2]) >= 16:
                self._groups.setdefault(parameter.shape, []).append(parameter)
            else:
                remaining.append(parameter)
        self._momenta = {shape: torch.zeros(len(group), *shape) for shape, group in self._groups.items()}
        self._adam = torch.optim.AdamW(remaining, betas=(0.9, 0.98), weight_decay=0.0, foreach=True)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        for shape, group in self._groups.items():
            gradients = torch.stack([parameter.grad for parameter in group])
            momentum = self._momenta[shape].mul_(0.95).add_(gradients)
            directions = orthogonalize(gradients.add(momentum, alpha=0.95).flatten(2))
            step_size = learning_rate * 0.2 * max(directions.shape[1:]) ** 0.5
            torch._foreach_mul_(group, 1 - learning_rate * WEIGHT_DECAY)
            torch._foreach_sub_(group, list(directions.float().reshape(-1, *shape)), alpha=step_size)
