"""Blind cameras: images without contrast, and a frozen picture."""

import cv2
import numpy as np
import pytest
from scenes import CAMERA, make_camera_pose, render_street

from hierpose_ros.config import Settings
from hierpose_ros.pipeline.front_end import FrameValidator
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds


def make_image(level, noise_sigma=0.0, size=(640, 480), seed=0):
    noise = np.random.default_rng(seed).normal(0, noise_sigma, (size[1], size[0], 3))
    return np.clip(np.atleast_3d(level) + noise, 0, 255).round().astype(np.uint8)


def compress_image(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)


@pytest.fixture(scope="module")
def street():
    return cv2.resize(render_street(CAMERA, make_camera_pose()), (640, 480)).reshape(480, 640, -1).astype(float)


@pytest.mark.parametrize("size", [(128, 96), (640, 480)], ids=str)
@pytest.mark.parametrize(("level", "noise_sigma"), [(0, 0), (8, 3), (30, 15), (128, 0), (128, 5), (255, 0)])
def test_uniform_image_is_blank_at_any_level_and_noise(level, noise_sigma, size):
    image = make_image(level, noise_sigma, size)
    assert Frame(1, CAMERA, image).is_blank
    assert Frame(1, CAMERA, compress_image(image)).is_blank


def test_lens_shading_is_no_contrast():
    x, y = np.meshgrid(np.linspace(-1, 1, 640), np.linspace(-1, 1, 480))
    assert Frame(1, CAMERA, make_image(160 - 20 * (x**2 + y**2), 2)).is_blank


def test_underexposed_real_scene_is_not_blank(data_directory):
    image = cv2.imread(str(min((data_directory / "mot15/ADL-Rundle-8/img1").iterdir())))
    assert not Frame(1, CAMERA, make_image(image / 15, 3, image.shape[1::-1])).is_blank


def test_faint_figure_in_the_dark_is_not_blank():
    image = make_image(10, 3)
    image[200:260, 300:320] += 15
    assert not Frame(1, CAMERA, image).is_blank


@pytest.mark.parametrize(
    ("settings", "expected_skipped"),
    [({}, list(range(16, 20))), ({"input.frozen_timeout": 0}, []), ({"input.stills": True}, [])],
)
def test_frozen_picture_is_skipped_until_it_changes(street, settings, expected_skipped):
    validator = FrameValidator(Settings.from_flat(settings), lambda: None)
    images = [make_image(street, 1, seed=seed) for seed in range(3)]
    sequence = [images[0]] * 5 + [images[1]] * 15 + [images[2]] * 2
    frames = [Frame(to_nanoseconds(1 + index / 10), CAMERA, image) for index, image in enumerate(sequence)]
    assert [index for index, frame in enumerate(frames) if not validator.accept_frame(frame)] == expected_skipped
