"""The packed COCO images and labels, held on the training device."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

PYRAMID_LEVEL_COUNT = 3
HELD_OUT_MODULUS = 60


class CocoDataset:
    """All images as pyramids in one flat pixel buffer. Images whose id divides by HELD_OUT_MODULUS are held out.

    Shards load in a background thread and may still be arriving when training starts.
    """

    def __init__(self, directory: Path, max_shard_count: int | None = None) -> None:
        self._directory = directory
        self._arrays = dict(np.load(directory / "labels.npz"))
        self.labels = {name: torch.as_tensor(array) for name, array in self._arrays.items()}
        self.is_held_out = self.labels["image_ids"] % HELD_OUT_MODULUS == 0
        self._shard_count = max_shard_count or int(self._arrays["shard_indices"].max()) + 1

        level_sizes = np.maximum(self._arrays["stored_sizes"][:, None] >> np.arange(PYRAMID_LEVEL_COUNT)[:, None], 2)
        pixel_counts = level_sizes.prod(-1)
        offsets = pixel_counts.cumsum().reshape(pixel_counts.shape) - pixel_counts
        self._levels = np.concatenate([offsets[..., None], level_sizes], -1)
        self.levels = torch.as_tensor(self._levels)
        """(images, levels, 3): offset into `pixels`, width and height."""
        total_pixel_count = pixel_counts[self._arrays["shard_indices"] < self._shard_count].sum()
        self.pixels = torch.zeros(int(total_pixel_count), 3, dtype=torch.uint8)
        """RGB."""
        self.loaded_count = 0
        threading.Thread(target=self._load_shards, daemon=True).start()

    def select_level(self, image_indices: Tensor, pixel_size: Tensor) -> Tensor:
        """Return the rows of `levels` to sample at a step of `pixel_size` labelled pixels without aliasing."""
        scale = self.labels["stored_sizes"][image_indices] / self.labels["image_sizes"][image_indices]
        level = (pixel_size * scale.amin(-1)).log2().floor().clamp(0, PYRAMID_LEVEL_COUNT - 1)
        return self.levels[image_indices, level.long()]

    def _load_shards(self) -> None:
        for shard_index in range(self._shard_count):
            path = self._directory / f"shard{shard_index}.bin"
            while not path.exists():
                time.sleep(0.5)
            image_indices = np.flatnonzero(self._arrays["shard_indices"] == shard_index)
            jpegs = np.split(np.fromfile(path, np.uint8), self._arrays["byte_counts"][image_indices].cumsum()[:-1])
            with ThreadPoolExecutor(4) as pool:
                pixels = np.concatenate(list(pool.map(self._decode_pyramid, image_indices, jpegs)))
            offset = self._levels[image_indices[0], 0, 0]
            self.pixels[offset : offset + len(pixels)].copy_(torch.from_numpy(pixels))
            self.loaded_count += len(jpegs)

    def _decode_pyramid(self, image_index: int, jpeg: np.ndarray) -> np.ndarray:
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        pyramid = [cv2.cvtColor(image, cv2.COLOR_BGR2RGB)]
        for _, width, height in self._levels[image_index, 1:].tolist():
            pyramid.append(cv2.resize(pyramid[-1], (width, height)))
        return np.concatenate([level.reshape(-1, 3) for level in pyramid])
