"""One camera pair, written as each calibration tool writes it."""

import json

import cv2
import numpy as np
import pytest
import yaml
from scenes import make_camera_ring

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.camera_matching import find_calibration
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.calibration.resolver import CalibrationResolver, CameraIdentity
from hierpose_ros.io.calibration.rig_layout import find_rig_paths

MATRIX = np.array([[900.0, 0, 640], [0, 910, 360], [0, 0, 1]])
DISTORTION = np.array([-0.1, 0.02, 0.003, 0.004, 0.0])
POSES = list(make_camera_ring(0, 70).values())
EXTRINSICS = [np.linalg.inv(pose) for pose in POSES]
SECOND_FROM_FIRST = EXTRINSICS[1] @ POSES[0]
KALIBR_CAMERA = {
    "camera_model": "pinhole",
    "intrinsics": [900, 910, 640, 360],
    "resolution": [1280, 720],
    "distortion_model": "radtan",
    "distortion_coeffs": DISTORTION[:4].tolist(),
}


def write_text(path, text):
    path.write_text(text)
    return path


def write_storage(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in values.items():
        storage.write(key, value)
    storage.release()
    return path


def format_rows(matrix):
    return "\n".join(" ".join(f"{value:.9f}" for value in row) for row in np.atleast_2d(matrix))


def format_camera_table(header, extrinsics, *, scale=1, has_rotation_matrix=False, **values):
    rotation = extrinsics[:3, :3] if has_rotation_matrix else cv2.Rodrigues(extrinsics[:3, :3])[0].ravel()
    values |= {"size": [1280.0, 720.0], "matrix": MATRIX.tolist(), "distortions": DISTORTION.tolist()}
    values |= {"rotation": rotation.tolist(), "translation": (scale * extrinsics[:3, 3]).tolist()}
    return f"[{header}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def write_anipose(directory, scale=1000, names=("cam_0", "cam_1"), extrinsics=EXTRINSICS):
    tables = [format_camera_table(name, entry, scale=scale) for name, entry in zip(names, extrinsics, strict=True)]
    return write_text(directory / "calibration.toml", "".join(tables) + "[metadata]\nerror = 0.3\n")


def write_caliscope(directory):
    tables = [
        format_camera_table(f"cameras.{index}", entry, has_rotation_matrix=True, port=index, rotation_count=1)
        for index, entry in enumerate(EXTRINSICS)
    ]
    uncalibrated_table = '[cameras.2]\nport = 2\nsize = [640, 480]\nmatrix = "null"\nrotation = "null"\n'
    return write_text(directory / "camera_array.toml", "".join(tables) + uncalibrated_table)


def write_easymocap(directory):
    intrinsics = {"names": ["01", "02"]}
    extrinsics = dict(intrinsics)
    for name, entry in zip(intrinsics["names"], EXTRINSICS, strict=True):
        intrinsics |= {f"K_{name}": MATRIX, f"dist_{name}": DISTORTION[None]}
        extrinsics |= {f"R_{name}": cv2.Rodrigues(entry[:3, :3])[0], f"T_{name}": entry[:3, 3:]}
    write_storage(directory / "intri.yml", **intrinsics)
    return write_storage(directory / "extri.yml", **extrinsics)


def write_opencv_stereo(directory, scale=1000):
    write_storage(directory / "extrinsics.yml", R=SECOND_FROM_FIRST[:3, :3], T=scale * SECOND_FROM_FIRST[:3, 3:])
    return write_storage(directory / "intrinsics.yml", M1=MATRIX, D1=DISTORTION[None], M2=MATRIX, D2=DISTORTION[None])


def write_kalibr(directory):
    first = KALIBR_CAMERA | {"rostopic": "/b/image_rect_raw"}
    second = KALIBR_CAMERA | {"rostopic": "/a/image_raw", "T_cn_cnm1": SECOND_FROM_FIRST.tolist()}
    return write_text(directory / "camchain.yaml", yaml.dump({"cam0": first, "cam1": second}))


def write_kalibr_imu(directory):
    sections = {f"cam{index}": KALIBR_CAMERA | {"T_cam_imu": entry.tolist()} for index, entry in enumerate(EXTRINSICS)}
    return write_text(directory / "camchain-imucam.yaml", yaml.dump(sections))


def write_ros_stereo(directory):
    extrinsics = (SECOND_FROM_FIRST[:3, :3].copy(), SECOND_FROM_FIRST[:3, 3:].copy())
    result = cv2.stereoRectify(MATRIX, DISTORTION, MATRIX, DISTORTION, (1280, 720), *extrinsics)
    text = "".join(
        f"# oST version 5.0 parameters\n\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[narrow_stereo/{name}]\n\n"
        f"camera matrix\n{format_rows(MATRIX)}\n\ndistortion\n{format_rows(DISTORTION)}\n\n"
        f"rectification\n{format_rows(result[index])}\n\nprojection\n{format_rows(result[2 + index])}\n\n"
        for index, name in enumerate(["left", "right"])
    )
    return write_text(directory / "ost.txt", text)


def write_opencv_xml(directory):
    values = {"image_width": 1280, "image_height": 720, "camera_matrix": MATRIX}
    return write_storage(directory / "camera.xml", **values, distortion_coefficients=DISTORTION[:, None])


def write_opencv_json(directory):
    return write_storage(directory / "camera.json", cameraMatrix=MATRIX, dist_coeffs=DISTORTION[None])


def write_python_dump(directory):
    values = {"camera_matrix": MATRIX.tolist(), "dist_coeff": [DISTORTION.tolist()]}
    return write_text(directory / "calibration_matrix.yaml", yaml.dump(values))


def write_topic_echo(directory, change_case=str.lower):
    arrays = {"d": DISTORTION, "k": MATRIX, "r": np.eye(3), "p": MATRIX @ np.eye(3, 4)}
    message = {"header": {"frame_id": "lens"}, "width": 1280, "height": 720, "distortion_model": "plumb_bob"}
    message |= {change_case(key): value.ravel().tolist() for key, value in arrays.items()}
    return write_text(directory / "echo.txt", (yaml.dump(message) + "---\n") * 2 + "header: {fra")


def write_ros1_topic_echo(directory):
    return write_topic_echo(directory, str.upper)


def write_euroc(directory):
    values = KALIBR_CAMERA | {"distortion_model": "radial-tangential", "T_BS": {"data": np.eye(4).ravel().tolist()}}
    values["distortion_coefficients"] = values.pop("distortion_coeffs")
    return write_text(directory / "sensor.yaml", "%YAML:1.0\n" + yaml.dump(values))


def write_eth(directory):
    return write_text(directory / "cam1.cal", "\n\n".join(map(format_rows, (MATRIX, DISTORTION[:4], np.eye(3)))))


def make_resolver(path, *, is_rig=False, **settings):
    values = {f"input.{name}": str(value) for name, value in (settings | {"calibration": path}).items()}
    return CalibrationResolver(Settings.from_flat(values).input, is_rig=is_rig)


WORLD_WRITERS = [write_anipose, write_caliscope, write_easymocap]
STEREO_WRITERS = [write_opencv_stereo, write_kalibr, write_kalibr_imu, write_ros_stereo]
SINGLE_WRITERS = [write_opencv_xml, write_opencv_json, write_python_dump, write_topic_echo, write_ros1_topic_echo]


@pytest.mark.parametrize("write_file", [*WORLD_WRITERS, *STEREO_WRITERS, *SINGLE_WRITERS, write_euroc, write_eth])
def test_intrinsics_are_read(tmp_path, write_file):
    resolver = make_resolver(write_file(tmp_path))
    for name in resolver.camera_names:
        camera = resolver.resolve_camera(CameraIdentity(name), (1280, 720), None)
        assert np.allclose(camera.matrix, MATRIX)
        assert (camera.distortion, camera.fisheye) == (pytest.approx(DISTORTION), False)


@pytest.mark.parametrize("write_file", WORLD_WRITERS)
def test_world_poses_are_read_in_meters(tmp_path, write_file):
    assert np.allclose([entry.world_from_camera for entry in read_calibrations(write_file(tmp_path))], POSES)


@pytest.mark.parametrize("write_file", STEREO_WRITERS)
def test_stereo_poses_apply_only_in_a_rig(tmp_path, write_file):
    path = write_file(tmp_path)
    resolver = make_resolver(path, is_rig=True)
    first, second = (resolver.get_rig_transform(name).parent_from_child for name in resolver.camera_names)
    assert np.allclose(np.linalg.inv(second) @ first, SECOND_FROM_FIRST, atol=1e-6)
    assert np.allclose(first[:3, 1:], [[0, 1, 0], [0, 0, 0], [-1, 0, 0]], atol=1e-6)
    camera = resolver.resolve_camera(CameraIdentity(resolver.camera_names[0]), (1280, 720), None)
    assert make_resolver(path).get_fixed_transform(camera, None, 0) is None


def test_ambiguous_unit_must_be_given(tmp_path):
    path = write_opencv_stereo(tmp_path, scale=1 / 0.0254)
    with pytest.raises(HierposeError, match=r"ambiguous.*--calibration-unit"):
        read_calibrations(path)
    first, second = (entry.world_from_camera for entry in read_calibrations(path, "in"))
    assert np.allclose(np.linalg.inv(second) @ first, SECOND_FROM_FIRST)


def test_placeholder_extrinsics_are_no_poses(tmp_path):
    calibrations = read_calibrations(write_anipose(tmp_path, extrinsics=[np.eye(4)] * 2))
    assert [entry.world_from_camera for entry in calibrations] == [None, None]


def test_calibration_without_a_size_requires_one_unless_the_image_fits(tmp_path):
    path = write_python_dump(tmp_path)
    for image_size in (None, (1920, 1080)):
        with pytest.raises(HierposeError, match=r"--image-size.*1280x720"):
            make_resolver(path).resolve_camera(CameraIdentity(), image_size, None)
    resolver = make_resolver(path, image_size="1280x720")
    assert resolver.resolve_camera(CameraIdentity(), (1920, 1080), None).fx == 1350
    assert resolver.resolve_camera(CameraIdentity(), None, None).width == 1280


def test_kalibr_topic_selects_the_entry_and_keeps_its_distortion(tmp_path):
    identity = CameraIdentity(image_topic="/b/image_rect_raw/compressed", path_names=("cam1",))
    camera = make_resolver(write_kalibr(tmp_path)).resolve_camera(identity, None, None)
    assert (camera.name, camera.distortion) == ("cam0", pytest.approx(DISTORTION))


def test_rectified_topic_is_rejected_in_a_stereo_rig(tmp_path):
    resolver = make_resolver(write_ros_stereo(tmp_path), is_rig=True)
    with pytest.raises(HierposeError, match="raw image topics"):
        resolver.resolve_camera(CameraIdentity(image_topic="/left/image_rect"), None, None)


@pytest.mark.parametrize(
    ("camera_names", "input_name", "expected_name"),
    [
        (("int_cam01_img", "int_cam02_img"), "cam02_json", "int_cam02_img"),
        (("cam_01", "cam_10"), "port_1", "cam_01"),
        (("A", "B"), "2019-08-02-vid01-camB", "B"),
        (("01", "02"), "cam2", "02"),
        (("cam1", "cam2"), "cam12", None),
        (("cam1", "cam2"), "2_trial", None),
        (("room1_cam1", "room2_cam1"), "cam1", None),
    ],
)
def test_input_matches_the_entry_with_its_label(tmp_path, camera_names, input_name, expected_name):
    entry = find_calibration(read_calibrations(write_anipose(tmp_path, names=camera_names)), [input_name])
    assert (entry and entry.camera.name) == expected_name


def test_pose2sim_project_gives_its_keypoint_directories(tmp_path):
    resolver = make_resolver(write_anipose(tmp_path, names=("int_cam01_img", "int_cam02_img")))
    for name in ("cam01_img", "cam01_json", "cam02_img", "cam02_json"):
        (tmp_path / "pose" / name).mkdir(parents=True)
    for name in ("pose/cam01_pose.mp4", "1.png", "2.png"):
        (tmp_path / name).touch()
    assert find_rig_paths(tmp_path, resolver) == [tmp_path / "pose/cam01_json", tmp_path / "pose/cam02_json"]


@pytest.mark.parametrize(
    "name", ["kitti_raw_0005/2011_09_26/calib_cam_to_cam.txt", "kitti_tracking_0013/training/calib/0013.txt"]
)
@pytest.mark.parametrize(("path_names", "expected_name"), [(("0001", "image_02"), "cam2"), (("video",), "cam0")])
def test_kitti_file_gives_the_rectified_camera(data_directory, name, path_names, expected_name):
    camera = make_resolver(data_directory / name).resolve_camera(
        CameraIdentity(path_names=path_names), (1242, 375), None
    )
    assert (camera.name, camera.fx, camera.cy, camera.distortion) == (expected_name, 721.5377, 172.854, ())
