"""Pixel sampling, color augmentation and box arithmetic that both networks' batches use."""

import math

import torch
from torch import Tensor

PADDING_VALUE = 0.45


def draw_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(*shape)


def draw_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return draw_uniform(math.log(low), math.log(high), *shape).exp()


def sample_pixels(pixels: Tensor, offset: Tensor, width: Tensor, height: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Return bilinear samples (..., 3) in [0, 1] at normalized coordinates `u`, `v`, padded outside the image."""
    is_inside = (u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)
    x = torch.minimum((u * width - 0.5).clamp(min=0), width - 1.001)
    y = torch.minimum((v * height - 0.5).clamp(min=0), height - 1.001)
    column = x.long()
    row = y.long()
    x_weight = (x - column)[..., None]
    index = offset + row * width + column
    top = torch.lerp(pixels[index].float(), pixels[index + 1].float(), x_weight)
    bottom = torch.lerp(pixels[index + width].float(), pixels[index + width + 1].float(), x_weight)
    return torch.where(is_inside[..., None], torch.lerp(top, bottom, (y - row)[..., None]) / 255, PADDING_VALUE)


def draw_color_jitter(count: int, strength: float) -> Tensor:
    """Return (count, 1, 1, 7): saturation, gamma, three channel gains, offset and noise sigma."""
    saturation = draw_uniform(0.5, 1.5, count, 1) * (torch.rand(count, 1) > 0.08)
    gamma = (0.25 * torch.randn(count, 1)).exp()
    gains = (0.22 * torch.randn(count, 1) + 0.06 * torch.randn(count, 3)).exp()
    gains = gains * torch.where(torch.rand(count, 1) < 0.08, 0.35, 1.0)
    jitter = torch.cat([saturation, gamma, gains, 0.04 * torch.randn(count, 1), 0.03 * torch.rand(count, 1) ** 3], -1)
    identity = (torch.arange(7) < 5).float()
    return torch.lerp(identity, jitter, strength)[:, None, None]


def apply_color_jitter(images: Tensor, jitter: Tensor) -> Tensor:
    """Apply `draw_color_jitter`'s parameters to (N, H, W, 3) images."""
    saturation, gamma, gains, offset, noise_sigma = jitter.split([1, 1, 3, 1, 1], -1)
    gray = 0.3 * images[..., :1] + 0.59 * images[..., 1:2] + 0.11 * images[..., 2:]
    images = (gray + saturation * (images - gray)).clamp(1e-3, 1) ** gamma
    return (gains * images + offset + noise_sigma * torch.randn_like(images)).clamp(0, 1)


def compute_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    overlap = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    intersection = overlap[..., 0].clamp(min=0) * overlap[..., 1].clamp(min=0)
    return intersection / (compute_area(first) + compute_area(second) - intersection + 1e-6)
