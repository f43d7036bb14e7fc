import json
import logging
import shutil
import signal
import subprocess
import time
from itertools import islice

import av
import numpy as np
import pytest
from conftest import HIERPOSE_COMMAND, run_hierpose
from rosbags.highlevel import AnyReader
from rviz_config import get_rviz_frames, get_rviz_topics
from scenes import format_ros_calibration, make_camera_pose, make_walker, project_keypoints, write_openpose

from hierpose_ros.cli.run import open_run
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource

FRAME_COUNT = 12
FIRST_VISIBLE_FRAME = 2


def read_people_lines(output_directory):
    return [json.loads(line) for line in (output_directory / "people.jsonl").read_text().splitlines()]


def read_summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    """A keypoint directory with one walking person, followed by its input options."""
    directory = tmp_path_factory.mktemp("a walk, café")
    keypoints_by_frame = [
        project_keypoints([make_walker(index / 10, 8, -1, 90)] * (index >= FIRST_VISIBLE_FRAME), make_camera_pose())
        for index in range(FRAME_COUNT)
    ]
    (directory / "camera.yaml").write_text(format_ros_calibration())
    options = ("--calibration", directory / "camera.yaml", "--fps", 10, "--camera-height", 1.65)
    return write_openpose(directory / "cam", keypoints_by_frame), *options


@pytest.fixture(scope="module")
def output_directory(arguments, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    output = run_hierpose("run", *arguments, "--out", directory, "--video")
    assert any("metric scale" in line and "height" in line for line in output.splitlines())
    return directory


def test_people_jsonl_has_a_complete_line_per_frame(output_directory):
    lines = read_people_lines(output_directory)
    assert [(line["frame"], line["stamp"], len(line["people"])) for line in lines] == [
        (index, index / 10, int(index >= FIRST_VISIBLE_FRAME)) for index in range(FRAME_COUNT)
    ]
    assert lines[0]["frame_id"] == "odom"
    assert len({line["world_epoch"] for line in lines}) == 1
    assert lines[0]["cameras"] == {"front": [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1.65], [0, 0, 0, 1]]}
    assert lines[0]["ground"] == [0, 0, 1, 0]
    (person,) = lines[-1]["people"]
    assert {name: np.shape(value) for name, value in person.items()} == {
        **dict.fromkeys(["id", "confidence", "observed", "heading", "height", "boxes"], ()),
        **{"position": (3,), "position_covariance": (3, 3), "velocity": (3,), "joints": (17, 3), "joint_sigma": (17,)},
        "velocity_covariance": (3, 3),
        "joint_visible": (17,),
    }
    assert np.allclose(person["position"], (8, 0.43, 0.85), atol=0.4)
    assert np.allclose(person["position"], np.mean(person["joints"][11:13], axis=0), atol=1e-3)


def test_summary_has_the_settings_and_stage_times(output_directory):
    summary = read_summary(output_directory)
    assert (summary["complete"], summary["warnings"]) == (True, [])
    assert (summary["frames"], summary["device"], summary["settings"]["input"]["fps"]) == (FRAME_COUNT, "cpu", 10)
    assert summary["stage_ms"].keys() == {"pose2d", "odometry", "ground", "lifting"}
    assert list_file_names(output_directory) == ["people.jsonl", "people.mcap", "summary.json", "video.mp4"]


def test_video_is_h264_with_every_frame(output_directory):
    with av.open(str(output_directory / "video.mp4")) as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert sum(1 for _ in video.decode(video=0)) == FRAME_COUNT


def test_mcap_has_every_topic_and_tf_frame_of_the_rviz_config(output_directory):
    with AnyReader([output_directory / "people.mcap"]) as bag:
        message_counts = {name: topic.msgcount for name, topic in bag.topics.items()}
        parent_frames = {
            transform.child_frame_id: transform.header.frame_id
            for connection, _, data in bag.messages()
            if connection.topic.startswith("/tf")
            for transform in bag.deserialize(data, connection.msgtype).transforms
        }
    assert parent_frames == {
        "base_link": "odom",
        "front_optical_frame": "base_link",
        "base_footprint": "base_link",
        "assumed_level_mount": "front_optical_frame",
    }
    assert get_rviz_frames() <= {*parent_frames, *parent_frames.values()}
    assert get_rviz_topics() <= message_counts.keys()
    assert [message_counts[f"/hierpose/{name}"] for name in ("people", "markers", "camera_info")] == [FRAME_COUNT] * 3


def run_in_process(input_path, arguments, output_directory, *, smooth=False, video=False, overwrite=False):
    values = {"input.calibration": str(arguments[2]), "input.fps": 10, "ground.camera_height": 1.65}
    with open_run([input_path], output_directory, Settings.from_flat(values), video=video, overwrite=overwrite) as run:
        run.run_pipeline(smooth=smooth)


def test_summary_lists_each_warning_once(arguments, tmp_path, monkeypatch):
    def log_sources(_):
        for name in ("left", "right", "left"):
            logging.getLogger("hierpose_ros.any").warning("Camera %s is faulty.", name)

    monkeypatch.setattr(MultiCameraSource, "log_sources", log_sources)
    run_in_process(arguments[0], arguments, tmp_path)
    assert read_summary(tmp_path)["warnings"] == ["Camera left is faulty.", "Camera right is faulty."]


@pytest.mark.parametrize("smooth", [False, True])
def test_invalid_later_frame_keeps_partial_and_earlier_results(arguments, tmp_path, smooth):
    directory = write_openpose(tmp_path / "cam", [np.zeros((0, 17, 3))] * 100)
    (directory / "cam_000000000099_keypoints.json").write_text('{"people": [')
    run_in_process(arguments[0], arguments, tmp_path / "out")
    with pytest.raises(HierposeError, match="cam_000000000099"):
        run_in_process(directory, arguments, tmp_path / "out", smooth=smooth, overwrite=True)
    assert len(read_people_lines(tmp_path / "out")) == FRAME_COUNT
    (staging_directory,) = (tmp_path / "out").glob("unfinished-*")
    assert len(read_people_lines(staging_directory)) == 99
    assert read_summary(staging_directory)["complete"] is False


def test_interrupted_smoothing_keeps_the_frames_read(arguments, tmp_path, monkeypatch):
    iterate_frame_sets = MultiCameraSource.__iter__

    def interrupt_after_five_frames(source):
        yield from islice(iterate_frame_sets(source), 5)
        raise KeyboardInterrupt

    monkeypatch.setattr(MultiCameraSource, "__iter__", interrupt_after_five_frames)
    with pytest.raises(KeyboardInterrupt):
        run_in_process(arguments[0], arguments, tmp_path, smooth=True, video=True)
    assert [len(line["people"]) for line in read_people_lines(tmp_path)] == [0, 0, 1, 1, 1]
    assert read_summary(tmp_path)["complete"] is False


def test_write_error_preserves_earlier_results(arguments, output_directory, tmp_path):
    shutil.copytree(output_directory, tmp_path, dirs_exist_ok=True)
    options = ("--out", tmp_path, "--overwrite", "--video")
    output = run_hierpose("run", *arguments, *options, expected_status=2, max_file_bytes=3000)
    assert f"{tmp_path} cannot be written: File too large" in output
    assert len(read_people_lines(tmp_path)) == FRAME_COUNT


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--set", "ground.camera_hieght=2"], "ground.camera_height"),
        (["--fov", "400"], "input.fov"),
        (["--floor", "0"], "ground.floor"),
        (["--calibration", "missing.yaml"], "missing.yaml"),
        (["another_camera"], "another_camera"),
    ],
)
def test_invalid_usage_exits_with_status_2_and_writes_nothing(arguments, tmp_path, options, expected_text):
    assert expected_text in run_hierpose("run", *arguments, "--out", tmp_path, *options, expected_status=2)
    assert list_file_names(tmp_path) == []


def test_stills_get_a_new_id_in_every_frame(arguments, tmp_path):
    run_hierpose("run", *arguments, "--out", tmp_path, "--stills")
    ids = [person["id"] for line in read_people_lines(tmp_path) for person in line["people"]]
    assert ids == list(range(FRAME_COUNT - FIRST_VISIBLE_FRAME))


def test_sigint_leaves_every_file_readable(arguments, tmp_path):
    input_frame_count = 5000
    keypoints = project_keypoints([make_walker(0, 8, -1, 90)], make_camera_pose())
    directory = write_openpose(tmp_path / "cam", [keypoints] * input_frame_count)
    command = (*HIERPOSE_COMMAND, "run", directory, *arguments[1:], "--out", tmp_path / "out", "--video")
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob("out/*/people.jsonl")):
            time.sleep(0.05)
        for _ in range(3):
            process.send_signal(signal.SIGINT)
            time.sleep(0.01)
        assert "Traceback" not in process.stderr.read()
    line_count = len(read_people_lines(tmp_path / "out"))
    assert 0 < line_count < input_frame_count
    assert read_summary(tmp_path / "out")["complete"] is False
    with AnyReader([tmp_path / "out/people.mcap"]) as bag, av.open(str(tmp_path / "out/video.mp4")) as video:
        assert bag.topics["/hierpose/people"].msgcount == line_count
        assert sum(1 for _ in video.decode(video=0)) == line_count
