"""Depth ordering of people from a MiDaS-class network (Fig. 4 of the multi-view paper)."""

import numpy as np

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.backends.base import Network
from hierpose_ros.networks.preprocessing import normalize_imagenet
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.images import resize_image

_DEFAULT_INPUT_SIZE_PX = 256
"""The input size of MiDaS small, used if the network's input shape is dynamic."""


class DepthRanker:
    """The network predicts inverse depth up to scale and offset, so only the order of its values is used."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def __call__(self, image: Array, necks: Array) -> Array:
        """Return the (N,) depth ranks of the (N, 2) pixel coordinates `necks`; the nearest has rank 1."""
        *_, height, width = self._network.input_shape
        input_size = (width or _DEFAULT_INPUT_SIZE_PX, height or _DEFAULT_INPUT_SIZE_PX)
        outputs = self._network(normalize_imagenet(resize_image(image, input_size)))
        inverse_depth = np.squeeze(next(iter(outputs.values())))
        if inverse_depth.ndim != 2:
            raise ModelUnavailableError(
                f"{self._network.path} has an output of shape {inverse_depth.shape}; pose2d.depth expects a network "
                "that outputs one inverse depth map."
            )
        map_size = np.array(inverse_depth.shape[::-1])
        columns, rows = np.clip((necks / image.shape[1::-1] * map_size).astype(int), 0, map_size - 1).T
        return np.argsort(np.argsort(-inverse_depth[rows, columns], kind="stable")) + 1
