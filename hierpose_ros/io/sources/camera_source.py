"""One input of any format as a stream of frames, each with its camera, stamp and TF."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.geometry.transforms import make_footprint_from_camera
from hierpose_ros.io.calibration.resolver import CalibrationResolver, MissingCalibrationError
from hierpose_ros.io.sources.formats import open_recording
from hierpose_ros.io.sources.keypoints import PixelTransform, fit_keypoints_to_image
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions
from hierpose_ros.records import ASSUMED_LEVEL_FRAME, Frame, Mounting
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_nanoseconds


class CameraSource:
    """An iterable of frames that restarts on every iteration. The constructor reads and validates the first frame."""

    def __init__(self, path: Path, settings: Settings, topic: str = "", *, is_rig: bool = False) -> None:
        """`topic` is NAME=TOPIC for a bag. With `is_rig`, the caller applies `input.frames`."""
        self.path = path
        self._settings = settings
        self._is_rig = is_rig
        self._resolver = CalibrationResolver(settings.input, is_rig=is_rig)
        options = ReaderOptions(
            camera_topic=topic or settings.input.topic,
            odometry_topic=settings.odometry.topic,
            has_calibration_file=bool(settings.input.calibration),
            is_stills=settings.input.stills,
        )
        self._recording = open_recording(path.expanduser().absolute(), options)
        self._oxts_poses = self._read_oxts_poses() if settings.odometry.source == "oxts" else None
        self.format_name = self._recording.format_name
        self.frame_count = min(self._recording.frame_count, settings.input.frames or self._recording.frame_count)
        self.is_truncated = self._recording.is_truncated
        self._stamp_offset_ns = 0
        self._pixel_transform: PixelTransform | None = None
        first_frame = next(filter(_is_readable, self), None)
        if first_frame is None:
            raise HierposeError(f"{path} ({self.format_name}) has no readable frame. Check the path and its files.")
        self.first_frame: Frame = first_frame

    def __iter__(self) -> Iterator[Frame]:
        transform_buffer = TransformBuffer()
        camera = None
        # An unreadable frame takes the camera of the previous readable one, or waits for the first.
        pending_frames: list[RawFrame] = []
        for raw_frame in islice(self._recording.read_frames(), None if self._is_rig else self._settings.input.frames):
            if _is_readable(raw_frame):
                camera = self._resolve_camera(raw_frame)
            pending_frames.append(raw_frame)
            while camera is not None and pending_frames:
                yield self._build_frame(pending_frames.pop(0), camera, transform_buffer)

    def get_named_time_range_s(self) -> tuple[float, float] | None:
        """Return the times that the first and last file names imply, if the stamps come from a frame rate instead."""
        numbering = self._recording.numbering
        fps = self._settings.input.fps or self._recording.fps
        if numbering is None or fps is None or (numbering.stamps and self._settings.input.fps is None):
            return None
        start_s = numbering.first_time_s if numbering.first_number is None else numbering.first_number / fps
        return None if start_s is None else (start_s, start_s + numbering.frame_indices[-1] / fps)

    def set_start_time(self, start_time_s: float) -> None:
        """Make the stamps that come from a frame rate start at `start_time_s` instead of 0."""
        self._stamp_offset_ns = to_nanoseconds(start_time_s)
        self.first_frame = replace(self.first_frame, stamp=self.first_frame.stamp + self._stamp_offset_ns)

    def _read_oxts_poses(self) -> Array:
        if self._recording.read_poses is None:
            raise HierposeError(
                f"odometry.source is 'oxts', but {self.path} is not a KITTI raw drive or tracking sequence."
            )
        return self._recording.read_poses()

    def _resolve_camera(self, raw_frame: RawFrame) -> Camera:
        image_size = None if raw_frame.image is None else (raw_frame.image.shape[1], raw_frame.image.shape[0])
        identity = replace(self._recording.identity, frame_id=raw_frame.frame_id)
        try:
            return self._resolver.resolve_camera(identity, image_size, raw_frame.camera)
        except MissingCalibrationError:
            hint = ", or the horizontal field of view with --fov DEG" if image_size else "; --fov needs an image size"
            raise HierposeError(f"{self.path} has no calibration. Pass one with --calibration FILE{hint}.") from None

    def _resolve_stamp(self, raw_frame: RawFrame) -> int:
        settings = self._settings.input
        if settings.stills:
            return to_nanoseconds(raw_frame.index / (settings.fps or 1))
        if raw_frame.stamp is not None and settings.fps is None:
            return raw_frame.stamp
        fps = settings.fps or self._recording.fps
        if fps is None:
            raise HierposeError(
                f"{self.path} has no stamps. Pass its frame rate with --fps N, or --stills for unrelated images."
            )
        return self._stamp_offset_ns + to_nanoseconds(raw_frame.index / fps)

    def _build_frame(self, raw_frame: RawFrame, camera: Camera, transform_buffer: TransformBuffer) -> Frame:
        stamp = self._resolve_stamp(raw_frame)
        transforms = self._collect_transforms(raw_frame, camera, transform_buffer, stamp)
        return Frame(stamp, camera, raw_frame.image, self._convert_to_pixels(raw_frame.keypoints, camera), transforms)

    def _convert_to_pixels(self, keypoints: Array | None, camera: Camera) -> Array | None:
        sample = self._recording.keypoint_sample
        if keypoints is None or sample is None:
            return keypoints
        if self._pixel_transform is None:
            is_size_given = bool(self._settings.input.image_size)
            self._pixel_transform = fit_keypoints_to_image(self.path, sample, camera, is_size_given=is_size_given)
        return self._pixel_transform.apply(keypoints)

    def _collect_transforms(
        self, raw_frame: RawFrame, camera: Camera, transform_buffer: TransformBuffer, stamp: int
    ) -> tuple[StampedTransform, ...]:
        """Return the recorded TF, followed by the TF that the calibration, the camera height and OXTS add to it."""
        if rig_transform := self._resolver.get_rig_transform(camera.name):
            # A calibrated rig pose replaces the recorded TF, and is emitted once.
            is_emitted = transform_buffer.are_connected(rig_transform.parent, rig_transform.child)
            transform_buffer.add_transforms([rig_transform])
            return () if is_emitted else (rig_transform,)
        transform_buffer.add_transforms(raw_frame.transforms)
        if fixed_transform := self._resolver.get_fixed_transform(camera, transform_buffer, stamp):
            added_transforms = [fixed_transform]
        else:
            added_transforms = self._make_mounting_transforms(camera, transform_buffer, stamp)
        transform_buffer.add_transforms(added_transforms)
        if self._oxts_poses is not None and raw_frame.index < len(self._oxts_poses):
            odometry_transform = transform_buffer.compute_root_transform(
                self._settings.odometry.frame, camera.frame, self._oxts_poses[raw_frame.index], stamp
            )
            if odometry_transform is not None:
                added_transforms.append(odometry_transform)
        return (*raw_frame.transforms, *added_transforms)

    def _make_mounting_transforms(
        self, camera: Camera, transform_buffer: TransformBuffer, stamp: int
    ) -> list[StampedTransform]:
        """Return the static transforms that encode a known camera height, unless TF already has a footprint frame."""
        base_frame = self._settings.odometry.base_frame
        footprint_frame = self._settings.ground.footprint_frame
        height_m = self._settings.ground.camera_height or self._recording.camera_height_m
        has_footprint = (
            transform_buffer.are_connected(footprint_frame, camera.frame)
            or len(transform_buffer.get_path_to_root(footprint_frame)) > 1
        )
        if self._is_rig or height_m is None or has_footprint:
            return []
        if len(transform_buffer.get_path_to_root(camera.frame)) == 1 and camera.frame != base_frame:
            # The camera has no parent: mount it above the base frame. A dataset that has a height has a level camera.
            mounting = Mounting.for_level_camera(self._settings.pose2d.rotation)
            mounting = mounting.apply_pitch(self._settings.ground.camera_pitch)
            base_from_mount = make_footprint_from_camera(mounting.up, height_m)
            transforms = [
                StampedTransform(base_frame, camera.frame, base_from_mount),
                StampedTransform(base_frame, footprint_frame, np.eye(4)),
            ]
            if not mounting.is_tilt_known and self._recording.camera_height_m is None:
                transforms.append(StampedTransform(camera.frame, ASSUMED_LEVEL_FRAME, np.eye(4)))
            return transforms
        base_from_camera = transform_buffer.lookup_transform(base_frame, camera.frame, stamp)
        if base_from_camera is None:
            return []
        base_from_footprint = np.eye(4)
        base_from_footprint[2, 3] = base_from_camera[2, 3] - height_m
        return [StampedTransform(base_frame, footprint_frame, base_from_footprint)]


def _is_readable(frame: Frame | RawFrame) -> bool:
    return frame.image is not None or frame.keypoints is not None
