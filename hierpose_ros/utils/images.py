"""Image resizing."""

import cv2

from hierpose_ros.utils.arrays import Array


def resize_image(image: Array, size: tuple[int, int]) -> Array:
    """Resize `image` to `size` (width, height) without aliasing. Returns `image` itself if it has that size."""
    # Repeated halving is several times faster than INTER_AREA.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == size else cv2.resize(image, size)
