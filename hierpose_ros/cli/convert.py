"""`hierpose convert`."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from hierpose_ros.cli.console import InterruptGuard, show_progress
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import FIXED_FRAMES, StampedTransform, TransformBuffer
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.io.writers.bag import write_frames_to_bag
from hierpose_ros.records import Frame

logger = logging.getLogger(__name__)


def convert_to_bag(input_paths: Sequence[Path], bag_directory: Path, settings: Settings) -> None:
    source = MultiCameraSource(input_paths, settings)
    if source.is_rig and settings.ground.camera_height is not None:
        logger.warning("--camera-height is not stored in a rig's bag. Pass --floor instead.")
    if any(source.time_offsets_ns.values()):
        logger.warning("The calibration's time offsets are not stored in the bag. Pass it again when replaying.")
    with InterruptGuard() as guard:
        frame_sets = show_progress(guard.iterate_interruptibly(source), source.frame_count, "Converting")
        frames: Iterable[Frame] = chain.from_iterable(frame_sets)
        if settings.ground.floor is not None:
            frames = _add_footprint_frame(iter(frames), settings.ground.floor, settings.ground.footprint_frame)
        write_frames_to_bag(frames, bag_directory, is_rig=source.is_rig)
    print(f"Wrote {bag_directory}. Play it with: ros2 bag play {shlex.quote(str(bag_directory))} --clock")


def _add_footprint_frame(frames: Iterator[Frame], floor_z: float, footprint_frame: str) -> Iterator[Frame]:
    """Store the floor on TF, as a static `footprint_frame` on it below the first camera, with z toward that camera."""
    first_frame = next(frames)
    camera = first_frame.camera
    static_tf = TransformBuffer()
    static_tf.add_transforms(transform for transform in first_frame.transforms if transform.stamp is None)
    world_frame = next((name for name in FIXED_FRAMES if static_tf.are_connected(name, camera.frame)), "")
    world_from_camera = static_tf.lookup_transform(world_frame, camera.frame, first_frame.stamp)
    if world_from_camera is None or any(footprint_frame == transform.child for transform in first_frame.transforms):
        raise HierposeError(
            f"--floor {floor_z} cannot be stored: '{camera.name}' has no calibrated pose, or its TF already has "
            f"'{footprint_frame}'. Pass a calibration with a rotation and a translation, or omit --floor."
        )
    up_sign = 1.0 if world_from_camera[2, 3] >= floor_z else -1.0
    world_from_footprint = np.diag([1.0, up_sign, up_sign, 1.0])
    world_from_footprint[:3, 3] = *world_from_camera[:2, 3], floor_z
    footprint_transform = StampedTransform(world_frame, footprint_frame, world_from_footprint)
    yield replace(first_frame, transforms=(*first_frame.transforms, footprint_transform))
    yield from frames
