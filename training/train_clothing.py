"""Trains the multi-view paper's clothing encoder (Table 1) on generated garments: python -m training.train_clothing

The paper trains it as a variational autoencoder on a re-identification set, whose terms rule that out here. Instead,
each garment is rendered twice under different light. The decoder reconstructs it under white light, and a contrastive
loss matches the two views' features within the batch.
"""

import itertools
import sys

import cv2
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.nn import functional

from hierpose_ros.pose2d.clothing import ClothingEncoder
from hierpose_ros.utils.arrays import Array

WIDTH, HEIGHT = ClothingEncoder.CROP_SIZE
CHANNELS = 3, 8, 16, 32, 64, 128
LATENT_SIZE = 10
BATCH_SIZE = 64
STEP_COUNT = 2500
TEMPERATURE = 0.15


def draw_color(rng: np.random.Generator) -> Array:
    """Return a BGR color, biased toward the dark, gray and denim that people mostly wear."""
    hue = rng.normal(215, 12) % 360 if rng.random() < 0.25 else rng.uniform(0, 360)
    hsv = np.float32([[[hue, rng.random() ** 1.8, 0.05 + 0.9 * rng.random() ** 1.3]]])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0]


def draw_garment(rng: np.random.Generator) -> Array:
    """Return the texture of a top over trousers, twice as wide as the crop, so that views of it differ."""
    cloth = np.tile(draw_color(rng), (HEIGHT, 2 * WIDTH, 1))
    rows, columns = np.ogrid[:HEIGHT, : 2 * WIDTH]
    row_stripes = rows // rng.integers(3, 14) % 2 == 0
    column_stripes = columns // rng.integers(4, 20) % 2 == 0
    logo = (np.abs(rows - rng.uniform(15, 35)) < rng.uniform(4, 14)) & (np.abs(columns - WIDTH) < rng.uniform(6, 20))
    open_jacket = np.abs(columns - WIDTH) < rng.uniform(4, 16)
    patterns = (row_stripes, column_stripes, row_stripes ^ column_stripes, logo, open_jacket)
    if rng.random() < 0.5:
        cloth[np.broadcast_to(patterns[rng.integers(len(patterns))], cloth.shape[:2])] = draw_color(rng)
    cloth[int(rng.normal(0.66, 0.08) * HEIGHT) :] = draw_color(rng)
    return cloth


def render_view(cloth: Array, rng: np.random.Generator) -> Array:
    """Render `cloth` from a random side, with shading, background at one edge, a color cast and low resolution."""
    transform = cv2.getRotationMatrix2D((WIDTH, HEIGHT / 2), rng.normal(0, 5), np.exp(rng.normal(0, 0.1)))
    transform[:, 2] += rng.uniform(-0.9, -0.1) * WIDTH, rng.normal(0, 5)
    image = cv2.warpAffine(cloth, transform, ClothingEncoder.CROP_SIZE, borderMode=cv2.BORDER_REPLICATE)
    edge = int(rng.normal(0, 10))
    if abs(edge) > 5:
        image[:, slice(edge) if edge > 0 else slice(edge, None)] = draw_color(rng)
    shading = cv2.resize(
        rng.normal(1, 0.15, (5, 4)).astype(np.float32), ClothingEncoder.CROP_SIZE, interpolation=cv2.INTER_CUBIC
    )
    light = np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.08, 3)).astype(np.float32)
    image = np.clip(image * shading[..., None] * light + rng.uniform(0, 0.06), 0, 1) ** np.exp(rng.normal(0, 0.12))
    width = rng.integers(6, 48)
    small = cv2.resize(image, (width, width * 3 // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize((small + rng.normal(0, 0.015, small.shape)).astype(np.float32), ClothingEncoder.CROP_SIZE)


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(CHANNELS))
        encoder_layers = [layer for low, high in pairs for layer in (nn.Conv2d(low, high, 5, 2, 2), nn.ReLU())]
        decoder_layers = [
            layer for low, high in pairs[::-1] for layer in (nn.ConvTranspose2d(high, low, 5, 2, 2, 1), nn.ReLU())
        ]
        self.encoder = nn.Sequential(*encoder_layers, nn.Flatten())
        self.latent = nn.Linear(ClothingEncoder.FEATURE_COUNT, 2 * LATENT_SIZE)
        self.decoder = nn.Sequential(
            nn.Linear(LATENT_SIZE, ClothingEncoder.FEATURE_COUNT),
            nn.ReLU(),
            nn.Unflatten(1, (128, 3, 2)),
            *decoder_layers,
        )
        for layer in encoder_layers[::2]:
            nn.init.kaiming_normal_(layer.weight)
        nn.init.constant_(decoder_layers[-2].bias, 0.3)

    def compute_loss(self, first: torch.Tensor, second: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        features = self.encoder(first)
        positive_features = self.encoder(second)
        mean, log_sigma = self.latent(features).chunk(2, 1)
        reconstruction = self.decoder(mean + log_sigma.exp() * torch.randn_like(mean))
        divergence = (mean**2 + (2 * log_sigma).exp() - 2 * log_sigma - 1).sum(1).mean() / 2
        similarities = functional.normalize(features) @ functional.normalize(positive_features).T / TEMPERATURE
        contrastive_loss = functional.cross_entropy(similarities, torch.arange(len(first)))
        return 20 * functional.mse_loss(reconstruction, targets) + 0.01 * divergence + contrastive_loss


def export_encoder(model: Autoencoder) -> None:
    """Write the encoder as ONNX, with float16 weights."""
    nodes = []
    weights = []
    values = "pixels"
    for index, layer in enumerate(model.encoder[:-1:2]):
        names = [f"{prefix}{index}" for prefix in ("weight", "bias")]
        for name, parameter in zip(names, (layer.weight, layer.bias), strict=True):
            weights.append(numpy_helper.from_array(parameter.detach().numpy().astype(np.float16), f"half_{name}"))
            nodes.append(helper.make_node("Cast", [f"half_{name}"], [name], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Conv", [values, *names], [f"sum{index}"], strides=[2, 2], pads=[2] * 4))
        nodes.append(helper.make_node("Relu", [f"sum{index}"], [values := f"layer{index}"]))
    nodes.append(helper.make_node("Flatten", [values], ["features"]))
    shapes = {"pixels": [1, 3, HEIGHT, WIDTH], "features": [1, ClothingEncoder.FEATURE_COUNT]}
    pixels, features = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items())
    graph = helper.make_graph(nodes, "clothing", [pixels], [features], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        ClothingEncoder.WEIGHTS_PATH,
    )


def train_autoencoder(step_count: int) -> Autoencoder:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = Autoencoder()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=step_count)
    for step in range(step_count):
        garments = [draw_garment(rng) for _ in range(BATCH_SIZE)]
        views = [[render_view(cloth, rng) for cloth in garments] for _ in range(2)]
        targets = [cloth[:, WIDTH // 2 : -WIDTH // 2] for cloth in garments]
        loss = model.compute_loss(
            *(torch.from_numpy(np.array(images)).permute(0, 3, 1, 2) for images in (*views, targets))
        )
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return model


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    export_encoder(train_autoencoder(int(sys.argv[1]) if sys.argv[1:] else STEP_COUNT))
