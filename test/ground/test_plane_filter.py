"""The filter on exact, synthetic measurements. test_stage.py tests it with the lifting stage."""

import numpy as np
import pytest
from scenes import make_camera_pose

from hierpose_ros.geometry.transforms import compute_angle_between, invert_transform, transform_points
from hierpose_ros.ground.plane_filter import GroundPlaneFilter
from hierpose_ros.records import Feet, Mounting


def make_feet(pose, points, statures):
    """Return the exact contacts of people at the world `points` (N, 3), without up vectors."""
    count = len(points)
    contacts = transform_points(invert_transform(pose), np.array(points, float)) / np.reshape(statures, (-1, 1))
    sigmas = np.full(count, 0.02)
    return Feet(0, "camera", np.arange(count), contacts, sigmas, sigmas / 2, 0 * contacts, np.full(count, np.pi))


def run_filter(mounting, feet_by_frame):
    ground_filter = GroundPlaneFilter(mounting)
    for feet in feet_by_frame:
        ground_filter.predict_state(np.eye(4), 0.1, mounting)
        ground_filter.add_feet(feet)
        ground_filter.estimate_plane()
    return ground_filter


def compute_tilt_error_deg(plane, pose):
    return np.degrees(compute_angle_between(plane.normal, pose[2, :3]))


def compute_pitch_sigma_deg(plane):
    return np.degrees(np.sqrt(plane.covariance[1, 1] + plane.covariance[2, 2]))


def test_walker_of_unknown_stature_resolves_the_pitch():
    pose = make_camera_pose(height=2.5, pitch=20)
    frames = [make_feet(pose, [(14 - 0.13 * index, 0, 0)], 1.2) for index in range(85)]
    plane = run_filter(Mounting(height=2.5), frames).plane
    assert compute_tilt_error_deg(plane, pose) < 1
    assert compute_pitch_sigma_deg(plane) < 1.5


def test_stationary_person_is_one_measurement_however_long_they_stand():
    feet = make_feet(make_camera_pose(height=2.5, pitch=20), [(6, 0, 0)], 1.7)
    brief, long = (run_filter(Mounting(height=2.5), [feet] * count).plane for count in (5, 200))
    assert compute_pitch_sigma_deg(long) == pytest.approx(compute_pitch_sigma_deg(brief), rel=0.05)


@pytest.mark.parametrize("child_index", [0, 2, 4])
def test_child_among_adults_does_not_tilt_the_plane_in_any_order(child_index):
    pose = make_camera_pose(height=2.0, pitch=10)
    statures = np.where(np.arange(5) == child_index, 1.1, 1.7)
    feet = make_feet(pose, [(6, 1, 0), (9, -2, 0), (7, -1, 0), (12, 3, 0), (8, 2, 0)], statures)
    assert compute_tilt_error_deg(run_filter(Mounting(height=2.0), [feet] * 3).plane, pose) < 1.5


def test_road_and_direction_of_travel_override_the_assumed_tilt():
    pose = make_camera_pose(pitch=12, roll=4)
    mounting = Mounting(height=1.65)
    step = invert_transform(pose) @ make_camera_pose(x=0.8, pitch=12, roll=4)
    ground_filter = GroundPlaneFilter(mounting)
    for _ in range(20):
        ground_filter.predict_state(step, 0.1, mounting)
        ground_filter.add_road(-pose[2, :3], 1e-4 * np.eye(3))
        plane = ground_filter.estimate_plane()
    assert compute_tilt_error_deg(plane, pose) < 0.2


def test_evidence_survives_a_change_of_the_camera_height():
    pose = make_camera_pose(height=1.5, pitch=10)
    feet = make_feet(pose, [(6, 1, 0), (9, -2, 0), (12, 3, 0)], 1.7)
    ground_filter = run_filter(Mounting(height=1.5), [feet] * 3)
    step = invert_transform(pose) @ make_camera_pose(height=1.9, pitch=10)
    ground_filter.predict_state(step, 0.1, Mounting(height=1.9))
    plane = ground_filter.estimate_plane()
    assert plane.offset == pytest.approx(1.9, abs=0.01)
    assert compute_tilt_error_deg(plane, pose) < 0.5
