import numpy as np
import pytest
from scenes import CAMERA, format_ros_calibration

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.camera_matching import select_calibration
from hierpose_ros.io.calibration.formats import read_calibrations

# The first camera's name, width, fx, first distortion coefficient and fisheye flag.
EXPECTED_CAMERAS = {
    "calibration_files/ros_plumb_bob/ost.yaml": ("narrow_stereo", 964, 484.974479, -0.199337, False),
    "calibration_files/ros_plumb_bob/camera_info.yaml": ("test_camera", 640, 438.783367, -0.361976, False),
    "calibration_files/ros_rational/camera_info.yaml": ("camera1", 2880, 1519.73395, -0.08989, False),
    "calibration_files/kalibr_equidistant/camchain.yaml": ("cam0", 752, 461.487246, -0.001651, True),
    "calibration_files/kalibr_equidistant/kalibr_imucam_chain.yaml": ("cam0", 512, 190.978477, 0.0034824, True),
    "calibration_files/opencv/out_camera_data.yml": ("cam0", 1280, 712.397876, -0.394504, False),
    "pose2sim_demo/calibration.toml": ("cam01", 1088, 1681.244873, -0.046183, False),
}
TEXT_VARIANTS = {
    "original": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no_break_space": lambda text: text.replace(": ", ":\N{NO-BREAK SPACE}").replace(" = ", " =\N{NO-BREAK SPACE}"),
    "tabs": lambda text: text.replace("\n   ", "\n\t").replace("\n  ", "\n\t"),
}
RIG_TOML = """
[left]
size = [640, 480]
matrix = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
distortions = [0, 0, 0, 0]
rotation = [0, 0, 0]
translation = [{x}, 0, 0]

[right]
size = [640, 480]
matrix = [[600, 0, 320], [0, 600, 240], [0, 0, 1]]
distortions = [0, 0, 0, 0]

[metadata]
adjusted = false
"""
OPENCV_FISHEYE_YAML = """%YAML:1.0
image_width: 640
image_height: 480
fisheye_model: 1
camera_matrix: !!opencv-matrix
   data: [300, 0, 320, 0, 300, 240, 0, 0, 1]
distortion_coefficients: !!opencv-matrix
   data: [0.1, 0.01, 0, 0]
"""


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("name", EXPECTED_CAMERAS)
def test_real_files_are_read_in_every_text_variant(data_directory, tmp_path, name, variant):
    path = tmp_path / "calibration"
    path.write_bytes(TEXT_VARIANTS[variant]((data_directory / name).read_text()).encode())
    camera = read_calibrations(path)[0].camera
    actual = (camera.name, camera.width, camera.fx, camera.distortion[0], camera.fisheye)
    assert actual == pytest.approx(EXPECTED_CAMERAS[name], abs=1e-6)


def test_opencv_fisheye_flag_selects_the_fisheye_model(tmp_path):
    (tmp_path / "camera.yml").write_text(OPENCV_FISHEYE_YAML)
    (calibration,) = read_calibrations(tmp_path / "camera.yml")
    assert calibration.camera.fisheye
    assert calibration.camera.distortion == (0.1, 0.01, 0, 0)


def test_rig_entries_have_poses_and_are_selected_by_name(tmp_path):
    path = tmp_path / "rig.toml"
    path.write_text(RIG_TOML.format(x=2))
    calibrations = read_calibrations(path)
    assert np.allclose(select_calibration(calibrations, ["left"], path).world_from_camera[:3, 3], (-2, 0, 0))
    assert select_calibration(calibrations, ["images", "right"], path).camera.fx == 600
    with pytest.raises(HierposeError, match=r"left, right.*'middle'"):
        select_calibration(calibrations, ["middle"], path)


def replace_matrix(matrix):
    return RIG_TOML.format(x=2).replace("[[500, 0, 320], [0, 500, 240], [0, 0, 1]]", matrix)


INVALID_FILES = {
    "no keys": "",
    "is not a ROS, OpenCV": "hello: [",
    "no 'camera_matrix'": "hello: world",
    "image_width": format_ros_calibration().replace("image_width", "width"),
    "focal length": format_ros_calibration().replace(str(CAMERA.fx), "0"),
    "double_sphere": format_ros_calibration().replace("plumb_bob", "double_sphere"),
    "'translation' is missing, and 'translaton'": RIG_TOML.format(x=2).replace("translation", "translaton"),
    "'rotation' is missing, and 'rotaton'": RIG_TOML.format(x=2).replace("rotation", "rotaton"),
    "'matrix' is missing": RIG_TOML.format(x=2).replace("matrix = [[600", "matirx = [[600"),
    "no key 'translation'": RIG_TOML.format(x=2).replace("translation", "position"),
    "'distortion_model' is missing": format_ros_calibration().replace("distortion_model", "distorsion_model"),
    "radians": RIG_TOML.format(x=2).replace("rotation = [0, 0, 0]", "rotation = [90, 0, 45]"),
    "rotation matrix": RIG_TOML.format(x=2).replace("[0, 0, 0]\n", "[[1, 0, 0], [0, 1, 0], [0, 0, -1]]\n"),
    "named 'left'": RIG_TOML.format(x=2).replace("[right]", "[right]\nname = 'left'"),
    "transposed": replace_matrix("[[500, 0, 0], [0, 500, 0], [320, 240, 1]]"),
    "identity": replace_matrix("[[1, 0, 0], [0, 1, 0], [0, 0, 1]]"),
    "35 x 35 px.*millimetres": replace_matrix("[[35, 0, 320], [0, 35, 240], [0, 0, 1]]"),
    "0.8 x 1.1 px": replace_matrix("[[0.8, 0, 0.5], [0, 1.1, 0.5], [0, 0, 1]]"),
    "960, 540.*not inside": replace_matrix("[[1500, 0, 960], [0, 1500, 540], [0, 0, 1]]"),
    "0, 0.*not inside": replace_matrix("[[500, 0, 0], [0, 500, 0], [0, 0, 1]]"),
    "480x640.*swapped": RIG_TOML.format(x=2).replace("[640, 480]", "[480, 640]"),
}


@pytest.mark.parametrize("expected_message", INVALID_FILES)
def test_invalid_file_error_names_the_file_and_the_problem(tmp_path, expected_message):
    path = tmp_path / "invalid.yaml"
    path.write_text(INVALID_FILES[expected_message])
    with pytest.raises(HierposeError, match=rf"invalid\.yaml.*{expected_message}"):
        read_calibrations(path)
