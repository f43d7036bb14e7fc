"""The unit of a calibration's translations, which no format records: it is that of the board's square size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hierpose_ros.config import METERS_PER_UNIT
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transforms import make_transform
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.utils.arrays import Array, compute_norm

_MAX_RIG_EXTENT_M = 300.0
_MAX_STEREO_BASELINE_M = 20.0


def convert_to_meters(calibrations: Sequence[Calibration], unit: str) -> list[Calibration]:
    """Convert the poses from `unit`, which is `auto` or a key of METERS_PER_UNIT.

    Poses that all coincide are placeholders, which Pose2Sim writes before its extrinsic calibration. They are removed.
    """
    poses = [entry.world_from_camera for entry in calibrations if entry.world_from_camera is not None]
    if not poses:
        return list(calibrations)
    if len(poses) > 1 and np.allclose(poses, poses[0]):
        return [replace(entry, world_from_camera=None) for entry in calibrations]
    if unit == "auto":
        unit = _infer_unit(np.array(poses)[:, :3, 3], is_stereo=calibrations[0].is_pose_relative)
    return [_scale_pose(entry, METERS_PER_UNIT[unit]) for entry in calibrations]


def _infer_unit(positions: Array, *, is_stereo: bool) -> str:
    """Return `m` or `mm` for the camera `positions` (N, 3). The pipeline checks the result against people's size."""
    distance = compute_norm(positions).max()
    baseline = compute_norm(positions[:, None] - positions).max() if len(positions) > 1 else distance
    if distance < (_MAX_STEREO_BASELINE_M if is_stereo else _MAX_RIG_EXTENT_M):
        return "m"
    if baseline < _MAX_RIG_EXTENT_M:
        raise HierposeError(
            f"The unit of the translations is ambiguous: the cameras are {baseline:.4g} apart, and up to "
            f"{distance:.4g} from the origin. Pass --calibration-unit (input.calibration_unit): "
            f"{', '.join(METERS_PER_UNIT)}."
        )
    return "mm"


def _scale_pose(calibration: Calibration, scale: float) -> Calibration:
    pose = calibration.world_from_camera
    if pose is None:
        return calibration
    return replace(calibration, world_from_camera=make_transform(pose[:3, :3], scale * pose[:3, 3]))
