"""Turning a sideways or upside-down camera's image upright, by quarter turns."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.config import Settings
from hierpose_ros.geometry.transform_buffer import FIXED_FRAMES, TransformBuffer
from hierpose_ros.records import Frame, People2D, Person2D
from hierpose_ros.utils.arrays import Array

_ROTATE_CODES = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}
_MIN_UP_PROJECTION = 0.3
"""The length of up in the image plane. For a camera that looks straight down, no turn is better than another."""
_MAX_ROLL = np.radians(60)
"""The remaining roll at which the turn changes. The excess over 45 degrees is hysteresis."""
_MIN_VOTE_MARGIN = 3


@dataclass(frozen=True)
class ImageRotation:
    """A clockwise rotation by `quarter_turns` of an image of `width` x `height` pixels."""

    quarter_turns: int
    width: int
    height: int

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.quarter_turns % 2 else (self.width, self.height)

    def rotate_image(self, image: Array) -> Array:
        return cv2.rotate(image, _ROTATE_CODES[self.quarter_turns]) if self.quarter_turns else image

    def rotate_points(self, points: Array) -> Array:
        """Map (..., 2) pixels of the original image into the upright one."""
        for side in ((self.height, self.width) * 2)[: self.quarter_turns]:
            points = np.stack([side - 1 - points[..., 1], points[..., 0]], axis=-1)
        return points

    def restore_points(self, points: Array) -> Array:
        """Map (..., 2) pixels of the upright image into the original one."""
        return ImageRotation(-self.quarter_turns % 4, *self.upright_size).rotate_points(points)

    def restore_person(self, person: Person2D) -> Person2D:
        if not self.quarter_turns:
            return person
        corners = self.restore_points(person.box.reshape(2, 2)).clip(0)
        return replace(person, box=np.sort(corners, axis=0).ravel(), keypoints=self.restore_points(person.keypoints))


class OrientationResolver:
    """Finds the quarter turns that make one camera's images upright.

    `pose2d.rotation` comes first, then the z axis of `odometry.base_frame` on TF, then that of the world. A
    calibration's world need not be z-up, so without `ground.floor` its z axis counts once people's spines agree.
    """

    def __init__(self, settings: Settings, transform_buffer: TransformBuffer) -> None:
        self._settings = settings
        self._transform_buffer = transform_buffer
        self._quarter_turns = 0
        self._unconfirmed_up: Array | None = None
        self._is_world_z_up = settings.ground.floor is not None
        self._vote_margin = 0

    def get_quarter_turns(self, frame: Frame) -> int:
        if self._settings.pose2d.rotation is not None:
            return self._settings.pose2d.rotation // 90
        self._unconfirmed_up = None
        for reference_frame in (self._settings.odometry.base_frame, self._settings.odometry.frame, *FIXED_FRAMES):
            pose = self._transform_buffer.lookup_transform(reference_frame, frame.camera.frame, frame.stamp)
            if pose is None:
                continue
            x, y = up = pose[2, :2]
            angle = np.arctan2(-x, -y)
            is_rolled = np.cos(angle - self._quarter_turns * np.pi / 2) < np.cos(_MAX_ROLL)
            if is_rolled and np.hypot(x, y) > _MIN_UP_PROJECTION:
                if reference_frame in FIXED_FRAMES and not self._is_world_z_up:
                    self._unconfirmed_up = up / np.hypot(x, y)
                else:
                    self._quarter_turns = round(angle / (np.pi / 2)) % 4
            break
        return self._quarter_turns

    def add_people(self, people: People2D) -> None:
        """Count the measured spines that agree and that disagree with a world's z axis that is not yet trusted."""
        if self._unconfirmed_up is None:
            return
        for person in people.people:
            if person.scores[skeleton.TORSO].all():
                spine = skeleton.compute_mid_shoulder(person.keypoints) - skeleton.compute_mid_hip(person.keypoints)
                self._vote_margin += 1 if spine @ self._unconfirmed_up > np.linalg.norm(spine) / np.sqrt(2) else -1
        self._is_world_z_up = self._vote_margin >= _MIN_VOTE_MARGIN
