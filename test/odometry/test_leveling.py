import numpy as np
import pytest
from scenes import make_camera_pose

from hierpose_ros.geometry.plane import Plane
from hierpose_ros.odometry.leveling import WorldLeveler
from hierpose_ros.records import CameraMotion, Ground
from hierpose_ros.utils.stamps import to_nanoseconds

ASSUMED_POSE = make_camera_pose(height=1.5)


def level_pose(leveler, time_s, pose=ASSUMED_POSE, *, pitch, height=1.5, sigma_deg=0.5):
    """Give `leveler` the ground of a camera with `pitch` and `height`."""
    stamp = to_nanoseconds(time_s)
    variance = np.radians(sigma_deg) ** 2
    plane = Plane(make_camera_pose(height=height, pitch=pitch)[2], np.diag([variance, 0, variance, 0.01]))
    return leveler.level_pose(CameraMotion(stamp, "lens", "odom", pose), Ground(stamp, "lens", plane, ""))


def test_world_of_a_moving_camera_is_leveled_once():
    leveler = WorldLeveler()
    pose = level_pose(leveler, 1, make_camera_pose(x=1, height=1.5), pitch=20, height=5)
    assert np.allclose(pose, make_camera_pose(x=1, height=5, pitch=20))
    assert level_pose(leveler, 2, pose, pitch=30, height=7) is None


def test_world_of_a_fixed_camera_is_leveled_again_only_for_a_large_error():
    leveler = WorldLeveler()
    pose = level_pose(leveler, 1, pitch=20, height=5)
    assert level_pose(leveler, 2, pose, pitch=22, height=5.4) is None
    assert np.allclose(level_pose(leveler, 3, pose, pitch=30, height=7), make_camera_pose(height=7, pitch=30))


@pytest.mark.parametrize(("pitch", "sigma_deg"), [(3, 0.5), (10, 8)], ids=["small", "insignificant"])
def test_small_or_insignificant_tilt_keeps_the_world(pitch, sigma_deg):
    leveler = WorldLeveler()
    assert all(level_pose(leveler, time_s, pitch=pitch, sigma_deg=sigma_deg) is None for time_s in range(10))


def test_leveling_waits_for_convergence_until_a_timeout():
    leveler = WorldLeveler()
    assert level_pose(leveler, 1, pitch=20, sigma_deg=4) is None
    assert level_pose(leveler, 4, pitch=25, sigma_deg=4) is not None


def test_slope_under_the_vehicle_keeps_the_world():
    assert level_pose(WorldLeveler(), 1, make_camera_pose(x=5, pitch=10), pitch=0) is None


def test_world_is_final_after_the_settling_time():
    leveler = WorldLeveler()
    assert level_pose(leveler, 1, make_camera_pose(x=1), pitch=0) is None
    assert level_pose(leveler, 5, make_camera_pose(x=9), pitch=20) is None
