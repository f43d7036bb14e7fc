"""Compiles the Numba kernels on synthetic frames, so that the first real frame does not wait for the JIT."""

import cv2
import numpy as np

from hierpose_ros.body.bones import REST_POSE
from hierpose_ros.config import Settings
from hierpose_ros.fusion.stage import FusionStage
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import invert_transform, make_footprint_from_camera, transform_points
from hierpose_ros.lifting.stage import LiftingStage
from hierpose_ros.odometry.visual import VisualOdometry
from hierpose_ros.records import CameraMotion, Frame, Ground, Mounting, People2D, People3D, Person2D

_CAMERA = Camera.from_fov(70, 320, 240)
_CAMERA_HEIGHT_M = 1.0


def warm_up_odometry() -> None:
    """Run visual odometry on a camera that translates past two textured walls at different depths."""
    noise = np.random.default_rng(0).integers(0, 256, (60, 100, 3), np.uint8)
    texture = cv2.resize(noise, (400, 240))
    odometry = VisualOdometry(_CAMERA)
    plane = Plane(np.append(Mounting().up, _CAMERA_HEIGHT_M), np.zeros((4, 4)))
    for index in range(3):
        image = np.vstack([texture[:120, 8 * index :][:, :320], texture[120:, 24 * index :][:, :320]])
        odometry.track_frame(Frame(index + 1, _CAMERA, image), None, plane)


def warm_up_lifting(settings: Settings) -> People3D:
    """Lift one person in the rest pose, 4 m in front of a level camera, and return the result."""
    up = Mounting().up
    world_from_camera = make_footprint_from_camera(up, _CAMERA_HEIGHT_M)
    joints = 1.7 * REST_POSE + (4, 0, 0.9)
    keypoints = _CAMERA.project(transform_points(invert_transform(world_from_camera), joints))
    box = np.array([0, 0, _CAMERA.width, _CAMERA.height], float)
    person = Person2D(0, 1.0, True, box, keypoints, scores=np.ones(len(keypoints)), clothing=np.zeros(0))
    ground = Ground(0, _CAMERA.frame, Plane(np.append(up, _CAMERA_HEIGHT_M), np.zeros((4, 4))), scale_source="")
    motion = CameraMotion(0, _CAMERA.frame, "odom", world_from_camera)
    return LiftingStage(settings).lift_people(People2D(0, _CAMERA, (person,)), motion, ground).people


def warm_up_fusion(settings: Settings) -> None:
    """Fuse one view twice: the first step initializes a track, and the second associates and updates it."""
    view = warm_up_lifting(settings)
    fusion = FusionStage(settings, {_CAMERA.name: 0})
    for stamp in range(2):
        fusion.fuse_views(stamp, [view])
