import numpy as np
import pytest
from exact_results import make_exact_results
from scenes import make_camera_pose, make_camera_ring

from hierpose_ros.calibration.extrinsics import calibrate_rig
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transforms import invert_transform

POSES = make_camera_ring(0, 100)


def test_rig_is_recovered_on_the_floor_with_the_origin_under_the_first_camera():
    results = [
        make_exact_results(POSES["cam0"], 200),
        make_exact_results(POSES["cam1"], 200, name="cam1", time_offset_s=0.43),
    ]
    first, second = calibrate_rig(results, camera_height=2.4, stature=None).cameras
    expected_first_pose = make_camera_pose(height=2.4, pitch=15)
    expected_second_pose = expected_first_pose @ invert_transform(POSES["cam0"]) @ POSES["cam1"]
    assert np.allclose(first.world_from_camera, expected_first_pose, atol=0.01)
    assert np.allclose(second.world_from_camera, expected_second_pose, atol=0.05)
    assert second.time_offset_s == pytest.approx(0.43, abs=0.005)


def test_short_recording_is_rejected_with_the_camera_name_and_count():
    results = [make_exact_results(POSES["cam0"], 40), make_exact_results(POSES["cam1"], 12, name="cam1")]
    with pytest.raises(HierposeError, match="'cam1' has 12 observations"):
        calibrate_rig(results, camera_height=None, stature=None)


def test_short_baseline_is_rejected_with_its_length():
    results = [
        make_exact_results(make_camera_pose(-5.5, y, 2.4, pitch=15), 200, name=name)
        for name, y in (("left", 0.06), ("right", -0.06))
    ]
    with pytest.raises(HierposeError, match=r"baseline between 'left' and 'right' is 0\.12 m"):
        calibrate_rig(results, camera_height=None, stature=None)
