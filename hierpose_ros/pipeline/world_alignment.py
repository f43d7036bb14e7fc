"""Offline: expresses a whole recording in one world frame, with the best ground estimate for each camera pose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.records import CameraMotion, Ground
from hierpose_ros.utils.stamps import MAX_GAP_S, to_seconds


def merge_world_epochs(motions: Sequence[CameraMotion]) -> list[CameraMotion]:
    """Transform `motions` to the world frame of the last one. The camera is at rest across an epoch change."""
    merged: list[CameraMotion] = []
    final_from_world = np.eye(4)
    for motion, following in zip(reversed(motions), [*motions[-1:], *motions[:0:-1]], strict=True):
        if motion.world_epoch != following.world_epoch:
            final_from_world = merged[-1].world_from_camera @ invert_transform(motion.world_from_camera)
        rotation = np.kron(np.eye(2), final_from_world[:3, :3])
        merged.append(
            replace(
                motion,
                world_frame=motions[-1].world_frame,
                world_from_camera=final_from_world @ motion.world_from_camera,
                world_epoch=motions[-1].world_epoch,
                covariance=rotation @ motion.covariance @ rotation.T,
            )
        )
    return merged[::-1]


def propagate_ground_backward(motions: Sequence[CameraMotion], grounds: Sequence[Ground]) -> list[Ground]:
    """Give each run of frames in which the camera is stationary the ground of its last frame."""
    grounds = list(grounds)
    for index in reversed(range(len(motions) - 1)):
        motion = motions[index]
        following = motions[index + 1]
        is_continuous = 0 < to_seconds(following.stamp - motion.stamp) < MAX_GAP_S
        is_stationary = np.allclose(motion.world_from_camera, following.world_from_camera, rtol=0, atol=1e-9)
        if is_continuous and is_stationary and motion.mounting.height == following.mounting.height:
            grounds[index] = replace(grounds[index + 1], stamp=motion.stamp)
    return grounds
