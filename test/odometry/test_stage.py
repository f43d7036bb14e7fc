from dataclasses import replace

import numpy as np
import pytest
from scenes import make_camera_pose, render_street
from scipy.spatial.transform import Rotation

from benchmarks.odometry import compute_step_lengths, compute_step_sigmas, get_poses
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.geometry.transforms import compute_angle_between, invert_transform
from hierpose_ros.ground.stage import GroundStage
from hierpose_ros.odometry.stage import OdometryStage
from hierpose_ros.pipeline.front_end import FrameValidator
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds

CAMERA = Camera.from_fov(80, 640, 300)
CURVE_RADIUS_M = 80


def run_odometry(poses, camera=CAMERA, edit_image=lambda _, image: image, dropped_frames=(), is_height_known=True):
    """Run the odometry and ground stages at 10 fps. Return every CameraMotion and the last Ground."""
    settings = Settings.from_flat({"ground.camera_height": poses[0][2, 3]} if is_height_known else {})
    odometry_stage = OdometryStage(settings, TransformBuffer())
    ground_stage = GroundStage(settings.ground)
    motions = []
    ground = None
    for index, pose in enumerate(poses):
        if index not in dropped_frames:
            frame = Frame(to_nanoseconds(index / 10), camera, edit_image(index, render_street(camera, pose)))
            motions.append(odometry_stage.estimate_motion(frame, None, ground))
            ground = ground_stage.estimate_ground(motions[-1], None)
    return motions, ground


def make_curve(distances, **pose_options):
    """Return the poses at `distances` metres along a left turn."""
    return [
        make_camera_pose(
            CURVE_RADIUS_M * np.sin(angle), CURVE_RADIUS_M * (1 - np.cos(angle)), yaw=np.degrees(angle), **pose_options
        )
        for angle in np.divide(distances, CURVE_RADIUS_M)
    ]


def compute_position_error(motion, expected_pose):
    return np.linalg.norm(motion.world_from_camera[:3, 3] - expected_pose[:3, 3])


def compute_tilt_error_deg(ground, expected_pose):
    return np.degrees(compute_angle_between(ground.plane.normal, expected_pose[2, :3]))


@pytest.mark.parametrize(
    "camera", [CAMERA, replace(CAMERA, distortion=(-0.15, 0.03, 0.0, 0.0, 0.0))], ids=["pinhole", "distorted"]
)
def test_drift_on_a_curve_is_below_two_percent(camera):
    poses = make_curve(0.6 * np.arange(35))
    motions, _ = run_odometry(poses, camera)
    assert compute_position_error(motions[-1], poses[-1]) < 0.02 * 20


def test_scale_is_correct_for_a_low_camera():
    poses = make_curve(0.15 * np.arange(40), height=0.5)
    motions, _ = run_odometry(poses)
    assert compute_position_error(motions[-1], poses[-1]) < 0.04 * 6


def test_position_is_constant_at_rest_and_accurate_after_a_stop():
    acceleration = np.linspace(0, 0.6, 12)
    step_lengths = np.r_[np.zeros(5), acceleration, acceleration[::-1], np.zeros(10), acceleration]
    poses = make_curve(np.cumsum(step_lengths))
    motions, _ = run_odometry(poses)
    assert compute_position_error(motions[4], poses[0]) == 0
    assert compute_position_error(motions[38], motions[30].world_from_camera) < 0.02
    assert compute_position_error(motions[-1], poses[-1]) < 0.04 * step_lengths.sum()


def test_crossing_vehicle_does_not_move_a_stationary_camera():
    vehicle = render_street(CAMERA, make_camera_pose(yaw=90))[60:240, :170]

    def draw_vehicle(index, image):
        image[60:240, 12 * index :][:, :170] = vehicle
        return image

    motions, _ = run_odometry([make_camera_pose()] * 35, edit_image=draw_vehicle)
    assert max(compute_position_error(motion, make_camera_pose()) for motion in motions) < 0.03


def test_step_covariance_is_large_when_the_height_is_unknown():
    motions, _ = run_odometry(make_curve(0.5 * np.arange(10)), is_height_known=False)
    assert compute_step_sigmas(motions).min() > 0.3


def test_step_covariance_does_not_grow_with_the_path():
    motions, _ = run_odometry(make_curve(0.5 * np.arange(35)))
    sigmas = compute_step_sigmas(motions)
    assert sigmas[-1] <= sigmas[5] < 0.03


def test_covariance_covers_a_guessed_scale_and_the_pose_does_not_jump_when_the_road_appears():
    def hide_road(index, image):
        if index < 10:
            image[185:] = 128
        return image

    motions, _ = run_odometry(make_curve(0.5 * np.arange(18)), edit_image=hide_road)
    step_lengths = compute_step_lengths(get_poses(motions))
    sigmas = compute_step_sigmas(motions)
    assert sigmas[:9].min() > 0.2
    assert (np.abs(step_lengths - 0.5) < 3 * sigmas).all()
    assert np.allclose(step_lengths[-5:], 0.5, atol=0.03)


def test_scale_is_correct_after_a_change_of_resolution():
    """The pipeline resets the stage. The ground is still the old map's, and the new map has another unit."""
    settings = Settings.from_flat({"ground.camera_height": 1.65})
    odometry_stage = OdometryStage(settings, TransformBuffer())
    ground_stage = GroundStage(settings.ground)
    validator = FrameValidator(settings, odometry_stage.reset)
    motions = []
    ground = None
    for index in range(16):
        camera = CAMERA if index < 8 else CAMERA.scale_to(480, 225)
        pose = make_camera_pose(x=0.5 * index + (55 if index >= 8 else 0))
        frame = Frame(to_nanoseconds(1 + index / 10), camera, render_street(camera, pose))
        assert validator.accept_frame(frame)
        motions.append(odometry_stage.estimate_motion(frame, None, ground))
        ground = ground_stage.estimate_ground(motions[-1], None)
    assert motions[8].unit_epoch != motions[7].unit_epoch
    assert np.allclose(compute_step_lengths(get_poses(motions[8:])), 0.5, atol=0.04)


def test_pose_covariance_exceeds_the_sum_of_the_correlated_steps():
    stage = OdometryStage(Settings(), TransformBuffer())
    for index, pose in enumerate(make_curve(0.5 * np.arange(10))):
        motion = stage.estimate_motion(
            Frame(to_nanoseconds(index / 10), CAMERA, render_street(CAMERA, pose)), None, None
        )
    # The height is unknown, so the distance's sigma is at least the distance.
    assert np.sqrt(stage.pose_covariance[0, 0]) > motion.world_from_camera[0, 3] > np.sqrt(motion.covariance[0, 0])


def test_pure_rotation_gives_no_translation():
    poses = [make_camera_pose(yaw=2 * index) for index in range(25)]
    motions, _ = run_odometry(poses)
    error = invert_transform(poses[-1]) @ motions[-1].world_from_camera
    assert np.linalg.norm(error[:3, 3]) < 0.01
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 0.3


def test_tracking_survives_an_exposure_change_and_dropped_frames():
    poses = make_curve(0.5 * np.arange(35))
    motions, _ = run_odometry(
        poses, edit_image=lambda index, image: image // 2 if index > 12 else image, dropped_frames=(20, 21)
    )
    assert len({motion.unit_epoch for motion in motions}) == 1
    assert compute_position_error(motions[-1], poses[-1]) < 0.02 * 17


def test_trajectory_is_continuous_across_black_frames_and_its_covariance_grows():
    poses = make_curve(0.5 * np.arange(40))
    motions, _ = run_odometry(poses, edit_image=lambda index, image: image * (not 15 <= index < 18))
    positions = [motion.world_from_camera[:3, 3] for motion in motions[3:]]
    assert np.linalg.norm(np.diff(positions, axis=0), axis=1).max() < 0.75
    assert compute_position_error(motions[-1], poses[-1]) < 1.0
    step_variances = np.diff([motion.covariance[0, 0] for motion in motions])
    assert step_variances[17] > 9 * step_variances[13]


def test_camera_pitch_is_estimated_from_the_road():
    poses = make_curve(0.4 * np.arange(30), pitch=12)
    motions, ground = run_odometry(poses)
    assert compute_tilt_error_deg(ground, poses[-1]) < 0.7
    assert abs(motions[-1].world_from_camera[2, 3] - 1.65) < 0.5


def test_ground_stays_level_while_the_vehicle_pitches_under_braking():
    pitches = np.r_[np.zeros(15), np.linspace(0, 3, 5)]
    poses = [make_curve([0.5 * index], pitch=pitch)[0] for index, pitch in enumerate(pitches)]
    _, ground = run_odometry(poses)
    assert compute_tilt_error_deg(ground, poses[-1]) < 0.5


def test_unit_epoch_does_not_repeat_after_a_reset_or_a_restart():
    frame = Frame(5, CAMERA, render_street(CAMERA, make_camera_pose()))
    stage = OdometryStage(Settings(), TransformBuffer())
    restarted_stage = OdometryStage(Settings(), TransformBuffer(), first_epoch=1000)
    first = stage.estimate_motion(frame, None, None)
    stage.reset()
    after_reset = stage.estimate_motion(frame, None, None)
    after_restart = restarted_stage.estimate_motion(frame, None, None)
    assert len({first.unit_epoch, after_reset.unit_epoch, after_restart.unit_epoch}) == 3


def test_odometry_on_tf_takes_precedence_over_the_images():
    pose = make_camera_pose(3, 4, yaw=30)
    buffer = TransformBuffer()
    buffer.add_transforms([StampedTransform("odom", CAMERA.frame, pose, 5)])
    frame = Frame(5, CAMERA, render_street(CAMERA, pose))
    assert np.allclose(OdometryStage(Settings(), buffer).estimate_motion(frame, None, None).world_from_camera, pose)


@pytest.mark.parametrize(("name", "value"), [("odometry.source", "tf"), ("ground.floor", 0.0)])
def test_setting_that_requires_tf_is_rejected_without_it(name, value):
    stage = OdometryStage(Settings.from_flat({name: value}), TransformBuffer())
    with pytest.raises(HierposeError, match=f"{name}.*no TF from 'odom'"):
        stage.estimate_motion(Frame(5, CAMERA), None, None)
