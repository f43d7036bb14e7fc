"""Synthetic people, cameras and streets with exactly known geometry. Angles are in degrees; the world has z up."""

import json
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hierpose_ros.body.bones import REST_POSE
from hierpose_ros.body.skeleton import ADULT, LIMBS
from hierpose_ros.config import Settings
from hierpose_ros.geometry.camera import Camera, get_optical_frame
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.geometry.transforms import (
    invert_transform,
    make_footprint_from_camera,
    make_transform,
    transform_points,
)
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.records import Frame, Mounting
from hierpose_ros.utils.stamps import to_nanoseconds

CAMERA = Camera.from_fov(80, 1240, 720)
TEXTURE_SIZE_PX = 2048
TEXELS_PER_METER = 35


def make_named_camera(name):
    """Return CAMERA with the name `name` and the matching optical frame."""
    return replace(CAMERA, name=name, frame=get_optical_frame(name))


def make_camera_pose(x=0.0, y=0.0, height=1.65, yaw=0.0, pitch=0.0, roll=0.0):
    """Return world_from_camera. The default looks along x, and a positive `pitch` looks down."""
    rotation = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    return make_transform(rotation, np.array([x, y, height])) @ make_footprint_from_camera(Mounting().up, 0)


def make_camera_ring(*azimuths, radius=5.5):
    """Return world_from_camera by camera name, for cameras at `azimuths` around the origin that face it."""
    return {
        f"cam{index}": make_camera_pose(
            radius * np.cos(angle), radius * np.sin(angle), 2.4, np.degrees(angle) + 180, 15
        )
        for index, angle in enumerate(np.radians(azimuths))
    }


def make_body(x, y, heading=180.0, stature=1.72, stride=0.0, thighs=None, shanks=None, floor=0.0):
    """Return the (17, 3) joints of a person who stands at (x, y, `floor`).

    `stride` swings the legs in opposite directions. `thighs` and `shanks` override those bones' angles from vertical.
    """
    joints = REST_POSE.copy()
    for side, (hip, knee, ankle) in zip((1, -1), LIMBS[2:], strict=True):
        thigh_angle = np.radians(5 + side * stride if thighs is None else thighs)
        shank_angle = np.radians(-8 + side * stride if shanks is None else shanks)
        joints[knee] = joints[hip] + ADULT.thigh * np.array([np.sin(thigh_angle), 0, -np.cos(thigh_angle)])
        joints[ankle] = joints[knee] + ADULT.shank * np.array([np.sin(shank_angle), 0, -np.cos(shank_angle)])
    joints = stature * Rotation.from_euler("z", heading, degrees=True).apply(joints)
    return joints + np.array([x, y, floor + stature * ADULT.ankle_height - joints[:, 2].min()])


def make_walker(time, x, y, heading, speed=1.3, **body_options):
    """Return the joints, at `time` seconds, of a person who walks in a straight line from (x, y)."""
    x = x + speed * time * np.cos(np.radians(heading))
    y = y + speed * time * np.sin(np.radians(heading))
    return make_body(x, y, heading, stride=20 * np.sin(6 * time), **body_options)


def make_circular_walker(time, phase=0.0, radius=2.0, **body_options):
    """Return the joints, at `time` seconds, of a person who circles the origin. `phase` is in radians."""
    angle = phase + 0.55 * time
    distance = radius * (1 + 0.3 * np.sin(0.9 * time + phase))
    stride = 20 * np.sin(6 * time + phase) * (1 + 0.3 * np.sin(1.3 * time))
    heading = np.degrees(angle) + 90
    return make_body(distance * np.cos(angle), distance * np.sin(angle), heading, stride=stride, **body_options)


def project_keypoints(bodies, pose, camera=CAMERA, noise=0.0, rng=None):
    """Return (N, 17, 3) keypoints with Gaussian `noise` in pixels. Those outside the image are zero."""
    pixels = camera.project(transform_points(invert_transform(pose), np.array(bodies).reshape(-1, 17, 3)))
    if noise:
        pixels = pixels + rng.normal(0, noise, pixels.shape)
    is_inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(-1, keepdims=True)
    return np.where(is_inside, np.concatenate([pixels, np.full(is_inside.shape, 0.9)], -1), 0.0)


def run_monocular_pipeline(
    bodies_at,
    pose_at,
    frame_count,
    *,
    fps=10,
    camera=CAMERA,
    on_tf=True,
    edit=None,
    noise=0.5,
    pipeline=None,
    **settings,
):
    """Run a MonocularPipeline on projected keypoints, and return each frame's LiftingResult.

    `bodies_at(time)` returns the people's joints. `pose_at` is world_from_camera, or a function of time that returns
    it. With `on_tf`, the pipeline is given the camera pose and the floor. `edit(frame_index, keypoints)` returns
    modified keypoints. A setting is passed with `__` for its dot: `lifting__prior=False`.
    """
    settings = {name.replace("__", "."): value for name, value in settings.items()}
    pipeline = pipeline or MonocularPipeline(Settings.from_flat(({"ground.floor": 0} if on_tf else {}) | settings))
    rng = np.random.default_rng(0)
    results = []
    for frame_index in range(frame_count):
        time = frame_index / fps
        stamp = to_nanoseconds(time)
        pose = pose_at(time) if callable(pose_at) else pose_at
        keypoints = project_keypoints(bodies_at(time), pose, camera, noise, rng)
        if edit:
            keypoints = edit(frame_index, keypoints)
        transforms = (StampedTransform("odom", camera.frame, pose, stamp),) if on_tf else ()
        results.append(pipeline.process([Frame(stamp, camera, None, keypoints, transforms)]).lifting)
    return results


def write_openpose(directory, keypoints_by_frame):
    """Create `directory` with one OpenPose JSON file for each frame's (N, J, 3) keypoints, and return it."""
    directory.mkdir(parents=True)
    for frame_index, people in enumerate(keypoints_by_frame):
        document = {"people": [{"pose_keypoints_2d": person.ravel().tolist()} for person in people]}
        (directory / f"cam_{frame_index:012d}_keypoints.json").write_text(json.dumps(document))
    return directory


def format_ros_calibration(camera=CAMERA, name="front"):
    """Return the text of a ROS camera_info YAML file for `camera`, without distortion."""
    return (
        f"image_width: {camera.width}\nimage_height: {camera.height}\ncamera_name: {name}\n"
        f"camera_matrix:\n  rows: 3\n  cols: 3\n  data: {camera.matrix.ravel().tolist()}\n"
        "distortion_model: plumb_bob\ndistortion_coefficients:\n  rows: 1\n  cols: 5\n  data: [0, 0, 0, 0, 0]\n"
    )


def write_rig_calibration(path, poses):
    """Write a rig TOML file for `poses`, which holds world_from_camera by camera name, and return `path`."""
    calibrations = [Calibration(make_named_camera(name), None, pose) for name, pose in poses.items()]
    path.write_text(format_rig_toml(calibrations, {}), "utf-8")
    return path


def render_street(camera, pose):
    """Ray-cast a BGR image of a textured road at z = 0, with walls at y = -7, y = 7 and x = 70."""
    pixel_grid = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1)
    rays = camera.unproject(pixel_grid) @ pose[:3, :3].T
    origin = pose[:3, 3]
    planes = (2, 0), (1, 7), (1, -7), (0, 70)  # The axis and the coordinate of the road and of each wall.
    with np.errstate(divide="ignore"):
        depths = np.stack([(coordinate - origin[axis]) / rays[..., axis] for axis, coordinate in planes])
    depths = np.where(depths > 0, depths, 1e4)
    plane_index = depths.argmin(0)
    x, y, z = np.moveaxis(origin + depths.min(0)[..., None] * rays, -1, 0)
    is_road = plane_index == 0
    is_end_wall = plane_index == 3
    texture_u = np.where(is_end_wall, y / 3, x)
    texture_v = np.where(is_road, y, np.where(is_end_wall, z / 3, z) + 9 * plane_index)
    maps = [np.float32(TEXELS_PER_METER * coordinate % TEXTURE_SIZE_PX) for coordinate in (texture_u, texture_v)]
    gray = cv2.remap(_make_texture(), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)


@cache
def _make_texture():
    """Return gray noise with three octaves."""
    rng = np.random.default_rng(1)
    octaves = [
        cv2.resize(rng.normal(size=(size, size)), (TEXTURE_SIZE_PX, TEXTURE_SIZE_PX), interpolation=cv2.INTER_CUBIC)
        for size in (64, 160, 400)
    ]
    return np.clip(128 + 28 * sum(octaves), 0, 255).astype(np.uint8)
