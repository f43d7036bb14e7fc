"""End-to-end time of each command and API function, on small and large inputs."""

import cProfile
import json
import os
import pstats
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import cv2

from benchmarks.datasets import RAW_DRIVE, SUNNYDAY, YOLOX_NANO
from benchmarks.rooms import Room, simulate_walkers
from benchmarks.running import print_header, print_row, suppress_output
from hierpose_ros.api import Camera, Tracker, track
from hierpose_ros.cli.main import app
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.writers.bag import write_frames_to_bag
from hierpose_ros.io.writers.video import VideoWriter
from hierpose_ros.networks.backends.openvino import OpenVinoNetwork
from hierpose_ros.utils.stamps import to_nanoseconds, to_seconds

_CODEC_FUNCTIONS = (
    ("~", "<imread>"),
    ("~", "'read' of 'cv2.VideoCapture'"),
    ("video.py", "write"),
    ("video.py", "close"),
)
"""The end of the file name and a part of the function name, as cProfile reports them."""
_CROWD_CASES = (5, 1, 10), (5, 1, 100), (50, 1, 10), (5, 2, 10), (5, 2, 100), (50, 2, 10), (20, 8, 10)
"""The person count, the camera count, and the duration in seconds."""
_CROWD_FPS = 30


def benchmark_images(data_directory: Path) -> None:
    """Print the time per frame of each interface, and the fractions spent in networks and in codecs."""

    def measure_command(name: str, frame_count: int, *arguments: object) -> None:
        _print_profile(name, frame_count, partial(_run_command, *arguments))

    def run_tracker() -> None:
        tracker = Tracker(Camera.from_fov(65, 640, 480))
        for frame in sunnyday:
            tracker.step(frame.image, to_seconds(frame.stamp))

    drive = data_directory / RAW_DRIVE
    demo = data_directory / "pose2sim_demo"
    rig_arguments = [*sorted((demo / "single").iterdir()), "--calibration", demo / "calibration.toml"]
    sunnyday = CameraSource(data_directory / SUNNYDAY, Settings.from_flat({"input.fov": 65, "input.frames": 60}))
    print_header("With images", "Frames", "ms a frame", "Networks", "Codecs")
    with TemporaryDirectory() as temporary_directory:
        video_path = Path(temporary_directory, "4k.mp4")
        writer = VideoWriter(video_path)
        for frame in sunnyday:
            writer.write(cv2.resize(frame.image[60:420], (3840, 2160), interpolation=cv2.INTER_CUBIC), frame.stamp)
        writer.close()
        bag_path = Path(temporary_directory, "bag")
        write_frames_to_bag(CameraSource(drive, Settings()), bag_path)
        for warm_up_arguments in ([drive, "--smooth"], rig_arguments):
            _run_command("run", *warm_up_arguments, "--frames", 10)

        measure_command("`run`, KITTI raw", 154, "run", drive)
        measure_command("`run`, the same as a bag", 154, "run", bag_path)
        measure_command("`run --video --smooth`", 154, "run", drive, "--video", "--smooth")
        measure_command("`run`, a 4K video", 60, "run", video_path, "--fov", 65)
        measure_command("`run`, 4 cameras of 1088x1920", 100, "run", *rig_arguments)
        measure_command("`run --stills`", 8, "run", data_directory / "kitti_object/training/image_2", "--stills")
        measure_command("`convert`, KITTI raw", 154, "convert", drive)
        _print_profile("`api.track`, KITTI raw", 154, lambda: list(track(drive)))
        _print_profile("`api.Tracker`, Sunnyday", 60, run_tracker)


def benchmark_crowds(data_directory: Path) -> None:
    """Print how the commands scale with people, cameras and frames, on simulated keypoints and so without networks."""
    print_header(
        "People", "Cameras", "Frames", "`run`, ms a person and view", "`--smooth`", "`--video`", "`calibrate`, s"
    )
    for person_count, camera_count, duration_s in _CROWD_CASES:
        frame_count = _CROWD_FPS * duration_s
        room = simulate_walkers(data_directory, person_count, duration_s, seed=50)
        with TemporaryDirectory() as temporary_directory:
            arguments = _write_keypoint_rig(Path(temporary_directory), room, camera_count)
            to_person_ms = 1000 / (frame_count * person_count * camera_count)
            cells = [
                _time_command(to_person_ms, "run", *arguments, *flags) for flags in ([], ["--smooth"], ["--video"])
            ]
            cells.append(_time_command(1, "calibrate", *arguments) if camera_count > 1 else "")
        print_row(str(person_count), str(camera_count), str(frame_count), *cells)


def benchmark_long_bag(data_directory: Path) -> None:
    """Print time and peak memory on long bags: Sunnyday at 160x120 and 5 Hz, with small networks at a low rate."""
    frames = [
        replace(frame, image=cv2.resize(frame.image, (160, 120)), camera=frame.camera.scale_to(160, 120))
        for frame in CameraSource(data_directory / SUNNYDAY, Settings.from_flat({"input.fov": 65}))
    ]
    options = (
        f"--set=pose2d.detector={data_directory / YOLOX_NANO}",
        "--set=pose2d.keypoints=blazepose-full",
        "--set=pose2d.detector_period=1",
    )
    fps = 5
    print_header("A bag of", "Frames", "`run`, ms a frame", "Peak memory")
    for minutes in (3, 30):
        frame_count = 60 * fps * minutes
        with TemporaryDirectory() as temporary_directory:
            bag_path = Path(temporary_directory, "bag")
            looped_frames = enumerate(islice(cycle(frames + frames[::-1]), frame_count))
            write_frames_to_bag(
                (replace(frame, stamp=to_nanoseconds(1 + index / fps)) for index, frame in looped_frames), bag_path
            )
            wall_time_s, peak_mb = _run_subprocess("run", bag_path, "--out", f"{temporary_directory}/out", *options)
        frame_ms = 1000 * wall_time_s / frame_count
        print_row(f"{minutes} minutes", str(frame_count), f"{frame_ms:.1f}", f"{peak_mb:.0f} MB")


def benchmark_startup(data_directory: Path) -> None:
    """Print the time until the first result. A cold start has the networks downloaded but no kernel compiled."""
    from benchmarks.graphs import play_through_graph

    drive = data_directory / RAW_DRIVE
    demo = data_directory / "pose2sim_demo"
    videos = [demo / "multi/cam01.mp4", demo / "multi/cam02.mp4"]
    print_header("Until the first result, seconds", "Cold", "Warm")
    print_row("`hierpose --help`", "", f"{_run_subprocess('--help')[0]:.2f}")
    for name, arguments in (("one camera", [drive]), ("two", [*videos, "--calibration", demo / "calibration.toml"])):
        with TemporaryDirectory() as directory:
            options = "--frames", 1, "--out", f"{directory}/out", "--overwrite"
            times_s = [_run_subprocess("run", *arguments, *options, NUMBA_CACHE_DIR=directory)[0] for _ in range(2)]
        print_row(f"`hierpose run`, {name}", *(f"{time_s:.1f}" for time_s in times_s))
    print_row("The vehicle's graph", "", f"{play_through_graph([drive], {'input.frames': 3}).startup_time_s:.1f}")
    rig_settings = {"input.frames": 3, "input.calibration": str(demo / "calibration.toml")}
    print_row("The dual rig's graph", "", f"{play_through_graph(videos, rig_settings).startup_time_s:.1f}")


def _print_profile(name: str, frame_count: int, function: Callable[[], object]) -> None:
    """Print a row for `function`. Its time includes loading; the codecs' time is from a second run, under cProfile."""
    network_times_s = []

    def add_timing(method: Callable[..., object]) -> Callable[..., object]:
        """Wrap `method`, because cProfile does not cover the networks' thread."""

        def timed_method(*arguments: object, **keywords: object) -> object:
            start_s = perf_counter()
            result = method(*arguments, **keywords)
            network_times_s.append(perf_counter() - start_s)
            return result

        return timed_method

    timed_methods = {method: add_timing(getattr(OpenVinoNetwork, method)) for method in ("__init__", "__call__")}
    with suppress_output():
        with patch.multiple(OpenVinoNetwork, **timed_methods):
            start_s = perf_counter()
            function()
            wall_time_s = perf_counter() - start_s
        with cProfile.Profile() as profile:
            function()
    codec_time_s = sum(
        cumulative_time_s
        for (file_name, _, function_name), (_, _, _, cumulative_time_s, _) in pstats.Stats(profile).stats.items()
        if any(file_name.endswith(suffix) and part in function_name for suffix, part in _CODEC_FUNCTIONS)
    )
    fractions = (f"{100 * time_s / wall_time_s:.0f} %" for time_s in (sum(network_times_s), codec_time_s))
    print_row(name, str(frame_count), f"{1000 * wall_time_s / frame_count:.1f}", *fractions)


def _run_command(*arguments: object) -> None:
    """Run a `hierpose` command in this process, and discard its output."""
    with TemporaryDirectory() as temporary_directory, suppress_output():
        app([*map(str, arguments), "--out", f"{temporary_directory}/out"], standalone_mode=False)


def _time_command(scale: float, *arguments: object) -> str:
    """Return a table cell with the command's seconds times `scale`."""
    start_s = perf_counter()
    try:
        _run_command(*arguments)
    except HierposeError:
        return f"Refused after {perf_counter() - start_s:.0f}"
    return f"{scale * (perf_counter() - start_s):.2f}"


def _run_subprocess(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run `hierpose` in a subprocess, and return its wall time in seconds and its peak RSS in megabytes."""
    script = (
        "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
        "from hierpose_ros.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    start_s = perf_counter()
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True, text=True)
    return perf_counter() - start_s, int(result.stdout.partition("VmHWM:")[2].split()[0]) / 1000


def _write_keypoint_rig(directory: Path, room: Room, camera_count: int) -> list[object]:
    """Write `room` as OpenPose directories with a calibration, and return the command-line arguments for them."""
    frame_sets = room.simulate_frame_sets([360 * index / max(camera_count, 4) for index in range(camera_count)])
    camera_directories = [directory / frame.camera.name for frame in frame_sets[0]]
    for camera_directory, frames in zip(camera_directories, zip(*frame_sets, strict=True), strict=True):
        camera_directory.mkdir()
        for index, frame in enumerate(frames):
            people = [{"pose_keypoints_2d": keypoints.ravel().round(2).tolist()} for keypoints in frame.keypoints]
            (camera_directory / f"{index}.json").write_text(json.dumps({"people": people}))
    calibrations = [Calibration(frame.camera, None, frame.transforms[0].parent_from_child) for frame in frame_sets[0]]
    (directory / "rig.toml").write_text(format_rig_toml(calibrations, {}))
    return [*camera_directories, "--calibration", directory / "rig.toml", "--fps", _CROWD_FPS]


PARTS = {
    "images": benchmark_images,
    "crowds": benchmark_crowds,
    "long_bag": benchmark_long_bag,
    "start_up": benchmark_startup,
}
