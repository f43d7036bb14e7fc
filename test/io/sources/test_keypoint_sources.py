"""OpenPose directories, and COCO and AlphaPose results files."""

import json

import numpy as np
import pytest
from scenes import CAMERA, format_ros_calibration, make_body, make_camera_pose, project_keypoints, write_openpose
from source_helpers import open_source

from hierpose_ros.errors import HierposeError

KEYPOINTS = project_keypoints([make_body(5, -1, 150)], make_camera_pose())
IMAGE_SIZE = np.array([CAMERA.width, CAMERA.height, 1])
OPENPOSE_18 = [0, 0, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3]


@pytest.fixture
def read_frames(tmp_path):
    (tmp_path / "camera.yaml").write_text(format_ros_calibration())
    return lambda path, **settings: list(
        open_source(path, calibration=str(tmp_path / "camera.yaml"), fps=10, **settings)
    )


def write_results(path, image_ids):
    detections = [
        {"image_id": image_id, "category_id": 1, "keypoints": KEYPOINTS.ravel().tolist()} for image_id in image_ids
    ]
    path.write_text(json.dumps(detections))
    return path


@pytest.mark.parametrize(
    "coco_indices",
    [
        list(range(17)),
        OPENPOSE_18,
        [0, 5, 6, 8, 10, 5, 7, 9, 11, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3, 15, 15, 15, 16, 16, 16],
        [*range(17), 5, 0, 15, 15, 15, 16, 16, 16],
        list(range(17)) + [0] * 9,
        list(range(17)) + [0] * 119,
    ],
    ids=["COCO", "OpenPose 18", "BODY_25", "BODY_25B", "Halpe", "Halpe whole body"],
)
def test_every_layout_is_converted_to_coco(tmp_path, read_frames, coco_indices):
    (frame,) = read_frames(write_openpose(tmp_path / "cam", [KEYPOINTS[:, coco_indices]]))
    assert np.array_equal(frame.keypoints, KEYPOINTS)
    assert (frame.camera.name, frame.camera.fx) == ("front", CAMERA.fx)


def test_human36m_order_is_rejected(tmp_path, read_frames):
    keypoints = KEYPOINTS[:, [11, 12, 14, 16, 11, 13, 15, 11, 5, 0, 1, 5, 7, 9, 6, 8, 10]]
    with pytest.raises(HierposeError, match="unsupported order"):
        read_frames(write_openpose(tmp_path / "cam", [keypoints]))


@pytest.mark.parametrize("is_signed", [False, True])
def test_normalized_coordinates_are_scaled_to_pixels(tmp_path, read_frames, is_signed):
    keypoints = KEYPOINTS - (300, 0, 0)
    normalized = keypoints / IMAGE_SIZE
    if is_signed:
        normalized[..., :2] = 2 * normalized[..., :2] - 1
    (frame,) = read_frames(write_openpose(tmp_path / "cam", [normalized]))
    assert np.allclose(frame.keypoints, keypoints)


def test_keypoints_of_a_larger_image_need_its_size(tmp_path, read_frames):
    directory = write_openpose(tmp_path / "cam", [KEYPOINTS * (2, 2, 1)])
    with pytest.raises(HierposeError, match="--image-size"):
        read_frames(directory)
    (frame,) = read_frames(directory, image_size=f"{2 * CAMERA.width}x{2 * CAMERA.height}")
    rays = frame.camera.unproject(frame.keypoints[..., :2])
    assert np.allclose(rays, CAMERA.unproject(KEYPOINTS[..., :2]), atol=1e-3)


def test_keypoints_of_a_smaller_image_are_reported(tmp_path, read_frames, caplog):
    read_frames(write_openpose(tmp_path / "full", [KEYPOINTS]))
    assert not caplog.text
    read_frames(write_openpose(tmp_path / "half", [KEYPOINTS * (0.5, 0.5, 1)]))
    assert "--image-size" in caplog.text


@pytest.mark.parametrize(
    ("image_ids", "expected_counts"),
    [
        (["5.jpg", "2.jpg", "2.jpg", "3.jpg"], [0, 0, 2, 1, 0, 1]),
        ([101, 99, 98], [1, 1, 0, 1]),
        (["frame_0009.png", "frame_0010.png", "frame_0012.png"], [1, 1, 0, 1]),
    ],
)
def test_results_file_has_an_empty_frame_for_each_unlisted_image(tmp_path, read_frames, image_ids, expected_counts):
    frames = read_frames(write_results(tmp_path / "results.json", image_ids))
    assert [len(frame.keypoints) for frame in frames] == expected_counts
    assert [frame.stamp for frame in frames] == [index * 100_000_000 for index in range(len(frames))]
    assert np.array_equal(frames[-1].keypoints, KEYPOINTS)


def test_results_of_stills_have_only_the_listed_images(tmp_path, read_frames):
    assert len(read_frames(write_results(tmp_path / "results.json", [139, 285, 286]), stills=True)) == 3


@pytest.mark.parametrize(("people_key", "keypoints_key"), [("people", "pose_keypoints_2d"), ("bodies", "joints")])
def test_alphapose_openpose_formats_are_read(tmp_path, read_frames, people_key, keypoints_key):
    content = {
        "0.jpg": {"version": "AlphaPose", people_key: [{keypoints_key: KEYPOINTS[0, OPENPOSE_18].ravel().tolist()}]}
    }
    (tmp_path / "alphapose-results.json").write_text(json.dumps(content))
    assert np.array_equal(read_frames(tmp_path)[0].keypoints, KEYPOINTS)


def test_results_without_keypoints_are_rejected(tmp_path, read_frames):
    (tmp_path / "boxes.json").write_text('[{"image_id": 1, "bbox": [0, 0, 9, 9]}]')
    with pytest.raises(HierposeError, match=r"boxes\.json has no key 'keypoints'"):
        read_frames(tmp_path / "boxes.json")
