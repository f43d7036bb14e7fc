"""Visual odometry on KITTI's images."""

from itertools import islice

import numpy as np
import pytest

from benchmarks.odometry import (
    compute_step_lengths,
    compute_step_sigmas,
    draw_crossing_bus,
    estimate_motions,
    get_poses,
    list_drives,
)
from benchmarks.odometry_scores import compute_drift
from hierpose_ros.config import Settings
from hierpose_ros.io.sources.camera_source import CameraSource


@pytest.fixture(scope="module")
def drives(data_directory):
    return list_drives(data_directory)


def read_first_frames(drive, frame_count):
    return list(islice(CameraSource(drive.directory, Settings()), frame_count))


@pytest.mark.parametrize("stride", [1, 2], ids=["10Hz", "5Hz"])
def test_drift_after_a_start_in_a_fast_banked_turn_is_below_three_percent(drives, stride):
    drive = drives["Odometry 01"]
    motions = estimate_motions(drive.read_frames()[::stride])
    assert compute_drift(get_poses(motions), drive.true_poses[::stride]) < 3
    assert len({motion.world_epoch for motion in motions}) == 1


@pytest.mark.parametrize("name", ["Odometry 01", "Raw 0005"])
def test_first_steps_have_the_true_length_within_their_covariance(drives, name):
    motions = estimate_motions(read_first_frames(drives[name], 11))
    expected = compute_step_lengths(drives[name].true_poses[:11])
    errors = np.abs(compute_step_lengths(get_poses(motions)) - expected)
    assert (errors < 0.15 * expected).all()
    assert (errors < 3 * compute_step_sigmas(motions)).all()


def test_crossing_bus_does_not_move_a_fixed_camera(drives):
    [still] = read_first_frames(drives["Tracking 0013"], 1)
    poses = get_poses(estimate_motions(draw_crossing_bus(still)))
    assert (poses == poses[0]).all()


def test_bonnet_and_caption_do_not_stop_a_turning_camera(drives):
    drive = drives["Odometry 01"]
    frames = read_first_frames(drive, 10)
    texture = frames[0].image[100:150].copy()
    for frame in frames:
        frame.image[-50:] = texture
        frame.image[:25, :500] = texture[:25, :500]
    assert compute_drift(get_poses(estimate_motions(frames)), drive.true_poses) < 10
