from dataclasses import replace

import numpy as np
import pytest
from scenes import CAMERA

from hierpose_ros.errors import HierposeError

CAMERAS = {
    "pinhole": CAMERA,
    "plumb_bob": replace(CAMERA, distortion=(-0.2, 0.06, 0.002, -0.001, 0.0)),
    "rational": replace(CAMERA, distortion=(0.3, -0.02, 0.0, 0.0, 0.001, 0.5, 0.01, 0.0)),
    "fisheye": replace(CAMERA, distortion=(0.01, 0.02, -0.03, 0.01), fisheye=True),
}


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_ray_projects_back_to_its_pixel(camera):
    pixels = np.random.default_rng(0).random((200, 2)) * (camera.width, camera.height)
    assert np.allclose(camera.project(3 * camera.unproject(pixels)), pixels, atol=0.01)


def test_point_behind_the_camera_projects_to_nan():
    assert np.isnan(CAMERA.project(np.array([0.0, 0.0, -2.0]))).all()


def test_resizing_preserves_the_ray_through_the_image_corner():
    half_size = CAMERA.resize_to(620, 360)
    assert np.allclose(half_size.unproject(np.array([619.5, 359.5])), CAMERA.unproject(np.array([1239.5, 719.5])))


def test_swapped_width_and_height_are_rejected():
    with pytest.raises(HierposeError, match=r"720x1240.*1240x720"):
        CAMERA.resize_to(720, 1240)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"fx": 0.0}, "focal length is 0.0"),
        ({"cx": np.nan}, r"principal point \(nan"),
        ({"height": 0}, "1240x0"),
        ({"width": 100_000}, "100000x720"),
        ({"distortion": (0.1, 0.0, 0.0)}, "3 coefficients"),
        ({"distortion": (0.0,) * 5, "fisheye": True}, "fisheye model takes 4"),
    ],
)
def test_invalid_intrinsics_are_rejected_with_their_value(changes, expected_message):
    with pytest.raises(HierposeError, match=expected_message):
        replace(CAMERA, **changes)
