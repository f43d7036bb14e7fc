"""The rules that give an image its camera: intrinsics, name, TF frame, pose and time offset.

`hierpose run` and the nodes both use them, so the same input and settings resolve to the same camera.

- Intrinsics: the calibration file's entry, else the input's own (CameraInfo, KITTI), else `input.fov`.
- Entry: the file's only one, else the first match of the assigned name, the topic or `CameraIdentity.candidate_names`.
- Size: the entry's, else `input.image_size`, else the image's. Keypoints belong to an image of `input.image_size`.
- Name: in a rig, an assigned one that matches the entry; else the entry's, else the assigned one,
  else the first candidate in a rig, else `cam0`.
- TF frame: the image's `frame_id`, unless that is empty or the camera has a calibrated pose in a rig.
- In a rig, a file with one entry gives every camera its intrinsics, but not its name, pose or time offset.
- Outside a rig, a stereo calibration gives no pose, because the camera may move.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hierpose_ros.config import InputSettings, Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import DEFAULT_CAMERA_NAME, Camera, get_optical_frame
from hierpose_ros.geometry.intrinsics_validation import compute_principal_point_offset, validate_intrinsics
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.io.calibration.camera_matching import find_calibration, select_calibration
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.messages.camera_messages import is_rectified_topic
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_nanoseconds

_WORLD_FRAME = "world"
_MAX_PRINCIPAL_POINT_OFFSET = 0.1  # A larger one indicates that a calibration without a size is of another image mode.


class MissingCalibrationError(HierposeError):
    """Neither a calibration file, the input nor `input.fov` gives the focal length. The caller adds the remedy."""


@dataclass(frozen=True)
class CameraIdentity:
    """Everything that identifies the camera of an image. Unknown fields are empty."""

    name: str = ""
    """Assigned by the user: the NAME of NAME=TOPIC."""
    image_topic: str = ""
    path_names: tuple[str, ...] = ()
    """Names of the input's file or directories."""
    frame_id: str = ""

    @property
    def candidate_names(self) -> list[str]:
        """Names to look up in a calibration file, by priority. A topic's namespaces are listed innermost first."""
        *namespaces, base_name = self.image_topic.removesuffix("/compressed").split("/")
        return [name for name in (self.name, *reversed(namespaces), base_name, *self.path_names, self.frame_id) if name]


class CalibrationResolver:
    """Applies `input.calibration` and `input.fov` to the cameras of a source or a node."""

    def __init__(self, settings: InputSettings, *, is_rig: bool = False) -> None:
        self.fov_deg = settings.fov
        self._given_image_size = settings.get_image_size()
        self._is_rig = is_rig
        self._path = Path(settings.calibration).expanduser()
        self._calibrations = read_calibrations(self._path, settings.calibration_unit) if settings.calibration else []
        self.camera_names = [calibration.camera.name for calibration in self._calibrations]
        self.image_topics = {entry.camera.name: entry.image_topic for entry in self._calibrations if entry.image_topic}
        self._shares_intrinsics = is_rig and len(self._calibrations) == 1
        if self._shares_intrinsics:
            self._calibrations = [replace(self._calibrations[0], world_from_camera=None, time_offset_s=0.0)]

    @classmethod
    def for_node(cls, settings: Settings) -> Self:
        """Create the resolver of a per-camera node.

        With `input.source`, the player has already applied the calibration and publishes the result as CameraInfo and
        TF, so the node does not apply it again.
        """
        input_settings = InputSettings.model_validate({}) if settings.input.source else settings.input
        return cls(input_settings, is_rig=bool(settings.graph.camera))

    def resolve_camera(
        self, identity: CameraIdentity, image_size: tuple[int, int] | None, input_camera: Camera | None
    ) -> Camera:
        """Return the named camera, scaled to `image_size`, or raise MissingCalibrationError.

        `image_size` is (width, height), or None for keypoint files. `input_camera` is the input's own calibration.
        """
        image_size = image_size or self._given_image_size
        camera = self._resolve_intrinsics(identity, image_size, input_camera)
        if image_size is not None:
            camera = camera.resize_to(*image_size)
        if self._calibrations and not self._shares_intrinsics:
            is_assigned = self._is_rig and self.match_camera_name([identity.name]) == camera.name
            name = identity.name if is_assigned else camera.name
        elif self._is_rig:
            name = identity.candidate_names[0]
        else:
            name = identity.name or DEFAULT_CAMERA_NAME
        # The drivers of a rig often share one frame_id, which cannot have several poses.
        keeps_frame_id = identity.frame_id and self.get_rig_transform(name) is None
        return replace(camera, name=name, frame=identity.frame_id if keeps_frame_id else get_optical_frame(name))

    def match_camera_name(self, candidate_names: Sequence[str]) -> str | None:
        """Return the name of the entry that an input with `candidate_names` belongs to, if it can be part of a rig.

        An entry without a pose matches only by its own name.
        """
        entry = find_calibration(self._calibrations, candidate_names)
        if entry is None or (entry.world_from_camera is None and entry.camera.name not in candidate_names):
            return None
        return entry.camera.name

    def get_time_offsets_ns(self, camera_names: Sequence[str]) -> dict[str, int]:
        """Return the offset that converts each camera's stamps to the first camera's clock."""
        entries = {name: find_calibration(self._calibrations, [name]) for name in camera_names}
        offsets_s = {name: entry.time_offset_s for name, entry in entries.items() if entry is not None}
        reference_offset_s = offsets_s.get(camera_names[0], 0)
        return {name: to_nanoseconds(offsets_s.get(name, 0) - reference_offset_s) for name in camera_names}

    def get_rig_transform(self, camera_name: str) -> StampedTransform | None:
        """Return the static transform from `world` to a rig camera, or None without a calibrated pose in a rig."""
        world_from_camera = self._get_pose(camera_name) if self._is_rig else None
        if world_from_camera is None:
            return None
        return StampedTransform(_WORLD_FRAME, get_optical_frame(camera_name), world_from_camera)

    def get_fixed_transform(
        self, camera: Camera, transform_buffer: TransformBuffer, stamp: int
    ) -> StampedTransform | None:
        """Return the static transform from `world` to the camera's TF root that gives it its calibrated pose.

        Return None without a calibrated pose, or if `transform_buffer` already connects the camera to `world`.
        """
        world_from_camera = self._get_pose(camera.name)
        if world_from_camera is None or transform_buffer.are_connected(_WORLD_FRAME, camera.frame):
            return None
        transform = transform_buffer.compute_root_transform(_WORLD_FRAME, camera.frame, world_from_camera, stamp)
        return None if transform is None else replace(transform, stamp=None)

    def _resolve_intrinsics(
        self, identity: CameraIdentity, image_size: tuple[int, int] | None, input_camera: Camera | None
    ) -> Camera:
        if self._calibrations:
            topic = identity.image_topic.removesuffix("/compressed")
            entry = select_calibration(
                self._calibrations, [identity.name, topic, *identity.candidate_names], self._path
            )
            width, height = self._resolve_calibrated_size(entry, image_size)
            is_rectified = is_rectified_topic(topic) and topic != entry.image_topic
            camera = self._get_rectified_camera(entry, topic) if is_rectified else entry.camera
            return replace(camera, width=width, height=height)
        if input_camera is not None:
            return input_camera
        if self.fov_deg is not None and image_size is not None:
            return Camera.from_fov(self.fov_deg, *image_size)
        raise MissingCalibrationError

    def _resolve_calibrated_size(self, entry: Calibration, image_size: tuple[int, int] | None) -> tuple[int, int]:
        """Return the (width, height) at which `entry` was calibrated."""
        if entry.has_image_size:
            return entry.camera.width, entry.camera.height
        remedy = (
            "Pass the size at which it was calibrated with --image-size WxH (input.image_size); its principal point "
            f"suggests about {2 * entry.camera.cx:.0f}x{2 * entry.camera.cy:.0f}."
        )
        size = self._given_image_size or image_size
        if size is None:
            raise HierposeError(f"{self._path} has no image size, and keypoint files have none either. {remedy}")
        camera = replace(entry.camera, width=size[0], height=size[1])
        if not self._given_image_size and compute_principal_point_offset(camera) > _MAX_PRINCIPAL_POINT_OFFSET:
            raise HierposeError(f"{self._path} has no image size, and does not fit {size[0]}x{size[1]}. {remedy}")
        try:
            validate_intrinsics(camera)
        except HierposeError as error:
            raise HierposeError(f"input.image_size does not fit {self._path}. {error}") from None
        return size

    def _get_rectified_camera(self, entry: Calibration, topic: str) -> Camera:
        if entry.rectified_camera is None:
            return replace(entry.camera, distortion=(), fisheye=False)
        if self._is_rig and entry.world_from_camera is not None:
            raise HierposeError(
                f"{self._path} has the poses of the raw cameras, and stereo rectification has rotated {topic}. "
                "Use the raw image topics."
            )
        return entry.rectified_camera

    def _get_pose(self, camera_name: str) -> Array | None:
        if not self._calibrations:
            return None
        entry = select_calibration(self._calibrations, [camera_name], self._path)
        return None if entry.is_pose_relative and not self._is_rig else entry.world_from_camera
