"""Reading the cameras of a fixed rig from videos, a directory or a bag."""

import numpy as np
import pytest
from scenes import make_camera_ring, make_named_camera, write_openpose
from source_helpers import write_gray_images

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource, parse_source_paths
from hierpose_ros.io.writers.bag import BagWriter, FrameMessageEncoder, write_frames_to_bag
from hierpose_ros.networks.zoo.catalogue import DEMO_CALIBRATION, DEMO_CLIPS
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds


def test_more_than_sixteen_cameras_are_rejected(tmp_path):
    directory = write_openpose(tmp_path / "camera", [[]])
    with pytest.raises(HierposeError, match="at most 16"):
        MultiCameraSource([directory] * 17, Settings())


def test_bag_and_directory_give_the_same_frame_sets_as_the_videos(demo_clip, tmp_path):
    settings = Settings.from_flat({"input.calibration": str(DEMO_CALIBRATION.fetch()), "input.frames": 2})
    videos = MultiCameraSource([clip.fetch() for clip in DEMO_CLIPS], settings)
    write_frames_to_bag((frame for frame_set in videos for frame in frame_set), tmp_path / "bag", is_rig=True)
    for source in (MultiCameraSource([tmp_path / "bag"], Settings()), MultiCameraSource([demo_clip.parent], settings)):
        assert source.camera_names == ["cam01", "cam02"]
        for frame_set, expected_frame_set in zip(source, videos, strict=True):
            for frame, expected in zip(frame_set, expected_frame_set, strict=True):
                assert frame.stamp == expected.stamp
                assert frame.camera == expected.camera
                assert np.array_equal(frame.image, expected.image)


def test_comma_separates_sources_unless_the_whole_path_exists(tmp_path):
    (tmp_path / "a,b").mkdir()
    assert parse_source_paths(str(tmp_path / "a,b")) == [tmp_path / "a,b"]
    assert parse_source_paths(f"{tmp_path}/c,{tmp_path}/d") == [tmp_path / "c", tmp_path / "d"]


@pytest.mark.usefixtures("demo_clip")
def test_demo_calibration_matches_the_published_one(data_directory):
    published = read_calibrations(data_directory / "pose2sim_demo/calibration.toml")
    for calibration, expected in zip(read_calibrations(DEMO_CALIBRATION.fetch()), published, strict=True):
        assert np.allclose(calibration.world_from_camera, expected.world_from_camera, atol=1e-6)
        assert np.allclose(calibration.camera.matrix, expected.camera.matrix)
        assert calibration.camera.distortion == expected.camera.distortion


def test_cameras_stay_synchronized_when_a_bag_loops(tmp_path):
    image = np.full((720, 1240, 3), 99, np.uint8)
    stamps = [to_nanoseconds(time_s) for time_s in (5.0, 5.5, 6.0, 6.5)] * 2
    frames = []
    for stamp in stamps:
        for name, pose in make_camera_ring(0, 90).items():
            camera = make_named_camera(name)
            frames.append(Frame(stamp, camera, image, None, (StampedTransform("world", camera.frame, pose),)))
    bag = BagWriter(tmp_path / "bag", compress=True)
    encoder = FrameMessageEncoder(is_rig=True)
    for log_time_ns, frame in enumerate(frames):
        for topic, message in encoder.encode_frame(frame):
            bag.write(topic, log_time_ns, message)
    bag.close()

    frame_sets = MultiCameraSource([tmp_path / "bag"], Settings())
    assert [[frame.stamp for frame in frame_set] for frame_set in frame_sets] == [[stamp, stamp] for stamp in stamps]


def open_image_rig(directory, numbers_by_camera, **settings):
    paths = [
        write_gray_images(directory / name, [f"{number}.png" for number in numbers])
        for name, numbers in numbers_by_camera.items()
    ]
    return MultiCameraSource(paths, Settings.from_flat({"input.fov": 60, "input.fps": 10, **settings}))


@pytest.mark.parametrize("start_number", [0, 1700000000.5])
def test_files_are_paired_by_their_numbers(tmp_path, start_number):
    step = 0.125 if start_number else 1
    ranges = {"left": range(2, 6), "right": range(6)}
    numbers_by_camera = {name: [start_number + step * index for index in indices] for name, indices in ranges.items()}
    source = open_image_rig(tmp_path, numbers_by_camera, **{"input.fps": 8})
    assert [(frames[0].image.max(), frames[-1].image.max()) for frames in source] == [
        (10 * index, 10 * index + 20) for index in range(4)
    ]


@pytest.mark.parametrize(
    ("left_count", "right_count", "expected_warning"),
    [
        (10, 5, "right ends 0.50 s before that of left"),
        (5, 10, "left ends before that of right"),
        (10, 9, ""),
        (9, 10, ""),
    ],
)
def test_recording_that_ends_early_is_reported(tmp_path, caplog, left_count, right_count, expected_warning):
    list(open_image_rig(tmp_path, {"left": range(left_count), "right": range(right_count)}))
    assert expected_warning in caplog.text
    assert len(caplog.records) == bool(expected_warning)


def test_cameras_with_one_namespace_are_rejected(tmp_path):
    with pytest.raises(HierposeError, match=r"'cam-1' and 'cam\.1'"):
        open_image_rig(tmp_path, {"cam-1": [0], "cam.1": [0]})


def test_calibrated_cameras_in_one_directory_are_a_rig(tmp_path):
    directory = write_gray_images(tmp_path / "images", ["left_0.png", "right_0.png", "left_1.png", "right_1.png"])
    poses = dict(zip(("right", "left"), make_camera_ring(0, 90).values(), strict=True))
    calibrations = [Calibration(make_named_camera(name).scale_to(64, 48), None, pose) for name, pose in poses.items()]
    (tmp_path / "rig.toml").write_text(format_rig_toml(calibrations, {}))
    settings = Settings.from_flat({"input.calibration": str(tmp_path / "rig.toml"), "input.fps": 10})
    frame_sets = MultiCameraSource([directory], settings)
    assert [{frame.camera.name: frame.image.max() for frame in frames} for frames in frame_sets] == [
        {"left": 0, "right": 10},
        {"left": 20, "right": 30},
    ]
