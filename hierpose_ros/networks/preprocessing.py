"""Conversions from BGR images to network inputs."""

import cv2
import numpy as np

from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.images import resize_image

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_STD = np.array([58.395, 57.12, 57.375], np.float32)[:, None, None]


def normalize_imagenet(image: Array) -> Array:
    """Convert a BGR image to a (1, 3, height, width) RGB tensor, standardized with the ImageNet statistics."""
    return cv2.dnn.blobFromImage(image, mean=_IMAGENET_MEAN, swapRB=True) / _IMAGENET_STD


def crop_rotated(
    image: Array, center: Array, scale: float, angle: float, size: tuple[int, int], padding_value: int = 0
) -> tuple[Array, Array]:
    """Sample a crop of `size` (width, height) around `center`, with its axes rotated by `angle` radians.

    `scale` is in image pixels per crop pixel. Return the crop and the 2x3 affine transform `image_from_crop`.
    """
    axes = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    image_from_crop = np.column_stack([axes, center - axes @ size / 2])
    source_from_crop = image_from_crop.copy()
    # Bilinear sampling aliases from a step of two pixels, so the region is first reduced by a power of two.
    factor = 2 ** int(np.log2(max(scale, 1)))
    radius = np.abs(axes) @ size / 2 + factor
    lower = np.clip(center - radius, 0, image.shape[1::-1]).astype(int)
    width, height = (np.clip(center + radius, 0, image.shape[1::-1]).astype(int) - lower) // factor
    if factor > 1 and width and height:
        region = image[lower[1] :, lower[0] :][: height * factor, : width * factor]
        image = resize_image(region, (width, height))
        source_from_crop[:, 2] -= lower + (factor - 1) / 2
        source_from_crop /= factor
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, source_from_crop, size, flags=flags, borderValue=(padding_value,) * 3), image_from_crop
