"""Exclusion masks: images that are white where detections are ignored."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.files import list_files
from hierpose_ros.io.sources.frame_files import IMAGE_SUFFIXES
from hierpose_ros.utils.arrays import Array

logger = logging.getLogger(__name__)

_WHITE_THRESHOLD = 127


def read_masks(setting: str, camera_names: Sequence[str]) -> dict[str, Array]:
    """Read the boolean exclusion masks, by camera name. A camera without a mask has no entry.

    `setting` is the value of `pose2d.masks`: one image for all cameras, or a directory of NAME.png files.
    """
    if not setting:
        return {}
    path = Path(setting).expanduser()
    if path.is_dir():
        mask_paths = {mask_path.stem: mask_path for mask_path in list_files(path, IMAGE_SUFFIXES)}
    else:
        mask_paths = dict.fromkeys(camera_names, path)
    if not mask_paths:
        raise HierposeError(
            f"pose2d.masks is {path}, which contains no image. Name each mask after its camera: {camera_names[0]}.png."
        )
    if mask_paths.keys().isdisjoint(camera_names):
        logger.warning("%s has masks for %s, and none for %s.", path, ", ".join(mask_paths), ", ".join(camera_names))
    return {name: _read_mask(mask_path) for name, mask_path in mask_paths.items() if name in camera_names}


def _read_mask(path: Path) -> Array:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.is_file() else None
    if image is None:
        raise HierposeError(
            f"The mask {path} cannot be read. Set pose2d.masks to an image that is white where people are ignored."
        )
    return image > _WHITE_THRESHOLD
