"""The odometry stage: a camera's pose in the world frame, from TF or visual odometry, or assumed static."""

import logging
from dataclasses import replace
from enum import StrEnum

import numpy as np

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.geometry.transforms import make_cross_matrix, make_footprint_from_camera
from hierpose_ros.odometry.leveling import WorldLeveler
from hierpose_ros.odometry.tf_pose import find_world_frame, lookup_mounting, lookup_world_pose
from hierpose_ros.odometry.visual import VisualOdometry
from hierpose_ros.records import CameraMotion, Frame, Ground, Mounting, People2D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds

log = logging.getLogger(__name__)

_RELATIVE_HEIGHT_SIGMA = 0.01  # Of a known mounting: suspension and load.
_ERROR_CORRELATION_TIME_S = 2.0  # Of the errors of successive steps, which share the map and its unit.


class MotionSource(StrEnum):
    """The source of a camera's pose."""

    TF = "tf"
    VISUAL = "visual"
    STATIC = "static"


class OdometryStage:
    """Estimates the pose of a camera that may move. The caller keeps `transform_buffer` up to date.

    Without a pose on TF, the world frame is initialized under the first camera pose, with an assumed tilt and height.
    `WorldLeveler` may correct those at first, which increments `world_epoch`. Otherwise the pose is continuous.
    Epochs count up from `first_epoch`, which must differ between restarts of a node.
    """

    def __init__(self, settings: Settings, transform_buffer: TransformBuffer, *, first_epoch: int = 0) -> None:
        self._settings = settings
        self._transform_buffer = transform_buffer
        self._world_epoch = first_epoch
        self._unit_epoch = first_epoch
        """Survives `reset`: a repeated value would make the ground stage apply an old map's scale to a new map."""
        self.source: MotionSource | None = None
        """The source of the latest pose; None before the first frame."""
        self.reset()

    def reset(self) -> None:
        """Discard the trajectory, and start a new world epoch."""
        self._visual_odometry: VisualOdometry | None = None
        self._motion: CameraMotion | None = None
        self._leveler = WorldLeveler()
        self.pose_covariance = np.zeros((6, 6))
        """Of the latest position and rotation in the world frame. Unlike `CameraMotion.covariance`, it includes the
        correlation between steps, and the effect of the heading's error on the position."""
        self._world_epoch += 1

    def find_tf_world_frame(self, camera_frame: str) -> str | None:
        """Return the world frame of the camera's pose on TF; None if there is none or `odometry.source` ignores TF."""
        if self._settings.odometry.source in (MotionSource.VISUAL, MotionSource.STATIC):
            return None
        return find_world_frame(self._settings, self._transform_buffer, camera_frame)

    def estimate_motion(self, frame: Frame, people: People2D | None, ground: Ground | None) -> CameraMotion | None:
        """Return the camera's pose at `frame.stamp`; None if TF is the source and does not cover that stamp.

        `people` are masked out of the image. `ground` is the previous frame's, and provides the metric scale.
        """
        camera_frame = frame.camera.frame
        mounting = lookup_mounting(self._settings, self._transform_buffer, camera_frame, frame.stamp)
        if (world_frame := self.find_tf_world_frame(camera_frame)) is not None:
            self._select_source(MotionSource.TF, f"the pose is read from TF, in '{world_frame}'", frame)
            pose = lookup_world_pose(self._transform_buffer, world_frame, camera_frame, frame.stamp)
            if pose is None:
                return None
            return CameraMotion(frame.stamp, camera_frame, world_frame, pose, self._world_epoch, mounting=mounting)
        self._validate_tf_is_optional(camera_frame)

        if self._settings.odometry.source == MotionSource.STATIC or frame.image is None or self._settings.input.stills:
            self._select_source(MotionSource.STATIC, "the pose is assumed constant", frame)
        else:
            self._select_source(MotionSource.VISUAL, "the pose is estimated from the images", frame)
        motion = replace(self._motion or self._make_initial_motion(frame, mounting), mounting=mounting)
        if ground is not None and (leveled_pose := self._leveler.level_pose(motion, ground)) is not None:
            self._world_epoch += 1
            motion = replace(motion, world_from_camera=leveled_pose, world_epoch=self._world_epoch)
        if self.source is MotionSource.VISUAL:
            motion = self._integrate_visual_odometry(motion, frame, people, ground)
        self._motion = replace(motion, stamp=frame.stamp)
        return self._motion

    def _select_source(self, source: MotionSource, description: str, frame: Frame) -> None:
        """Switch to `source`. A change of source resets the stage."""
        if source is not self.source:
            log.info("Camera '%s': odometry.source is %s; %s.", frame.camera.name, source, description)
            self.source = source
            self.reset()

    def _validate_tf_is_optional(self, camera_frame: str) -> None:
        """Raise HierposeError if the settings require a camera pose on TF."""
        reason = f"there is no TF from '{self._settings.odometry.frame}' or 'world' to '{camera_frame}'"
        if (source := self._settings.odometry.source) not in ("auto", MotionSource.VISUAL, MotionSource.STATIC):
            raise HierposeError(
                f"odometry.source is '{source}', but {reason}. Publish that transform, or set it to 'visual'."
            )
        if self._settings.ground.floor is not None:
            raise HierposeError(
                f"ground.floor is z = {self._settings.ground.floor}, but the calibration has no camera pose and "
                f"{reason}. Set ground.camera_height (--camera-height) instead."
            )

    def _make_initial_motion(self, frame: Frame, mounting: Mounting) -> CameraMotion:
        pose = make_footprint_from_camera(mounting.up, mounting.height_or_default)
        return CameraMotion(frame.stamp, frame.camera.frame, self._settings.odometry.frame, pose, self._world_epoch)

    def _integrate_visual_odometry(
        self, motion: CameraMotion, frame: Frame, people: People2D | None, ground: Ground | None
    ) -> CameraMotion:
        """Compose `motion` with the increment since the previous frame, and accumulate its covariance."""
        self._visual_odometry = self._visual_odometry or VisualOdometry(frame.camera, self._unit_epoch)
        increment = self._visual_odometry.track_frame(frame, people, _select_ground_plane(motion, ground))
        self._unit_epoch = self._visual_odometry.unit_epoch
        pose = motion.world_from_camera @ increment.previous_from_camera
        world_from_previous = np.kron(np.eye(2), motion.world_from_camera[:3, :3])
        step_covariance = world_from_previous @ increment.covariance @ world_from_previous.T
        if step_covariance.any():
            step = pose[:3, 3] - motion.world_from_camera[:3, 3]
            self._propagate_pose_covariance(step, step_covariance, to_seconds(frame.stamp - motion.stamp))
        return replace(
            motion,
            world_from_camera=pose,
            covariance=motion.covariance + step_covariance,
            unit_epoch=self._unit_epoch,
            road=increment.road,
        )

    def _propagate_pose_covariance(self, step: Array, step_covariance: Array, interval_s: float) -> None:
        """Extend `pose_covariance` by a translation `step` (3,) in the world frame."""
        transition = np.eye(6)
        transition[:3, 3:] = -make_cross_matrix(step)
        correlated_step_count = _ERROR_CORRELATION_TIME_S / np.clip(interval_s, 1e-3, _ERROR_CORRELATION_TIME_S)
        self.pose_covariance = (
            transition @ self.pose_covariance @ transition.T + correlated_step_count * step_covariance
        )


def _select_ground_plane(motion: CameraMotion, ground: Ground | None) -> Plane:
    """Return the ground in the optical frame, at the mounting's height if that is known.

    Before the first `ground`, it is the world's plane z = 0, with a relative height error of 100 %.
    """
    pose = motion.world_from_camera
    plane = Plane(pose[2], np.diag([0.0, 0.0, 0.0, pose[2, 3] ** 2])) if ground is None else ground.plane
    if (height := motion.mounting.height) is None:
        return plane
    return Plane(np.append(plane.normal, height), np.diag([0.0, 0.0, 0.0, (_RELATIVE_HEIGHT_SIGMA * height) ** 2]))
