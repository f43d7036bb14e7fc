"""trajectory.tum: the first view's pose, one line of `stamp x y z qx qy qz qw` per frame."""

from pathlib import Path

import numpy as np

from hierpose_ros.geometry.transforms import rotation_to_quaternion
from hierpose_ros.records import People3D
from hierpose_ros.utils.stamps import to_seconds

_MIN_TRANSLATION_M = 1e-6


class TrajectoryWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w", encoding="utf-8")
        self._previous_people: People3D | None = None
        self.has_camera_moved = False

    def write(self, people: People3D) -> None:
        pose = people.views[0].world_from_camera
        previous = self._previous_people
        # In a rig, the first view may belong to another camera than in the previous frame.
        if previous is not None and previous.camera_name == people.camera_name:
            horizontal_step_m = np.abs(pose - previous.views[0].world_from_camera)[:2, 3].max()
            self.has_camera_moved |= bool(horizontal_step_m > _MIN_TRANSLATION_M)
        self._previous_people = people
        values = [*pose[:3, 3], *rotation_to_quaternion(pose[:3, :3])]
        self._file.write(f"{to_seconds(people.stamp):.6f} {' '.join(f'{value:.7f}' for value in values)}\n")

    def close(self) -> None:
        self._file.close()
