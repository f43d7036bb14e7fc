"""Speed and tracking quality on two cores, in one process and as the ROS 2 graph, beside the assembled baseline."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.datasets import SUNNYDAY, YOLOX_NANO, Sequence, list_sequences
from benchmarks.running import print_header, print_row, run_pipeline
from benchmarks.scores import Line
from benchmarks.tracking_scores import score_tracking
from hierpose_ros.config import Settings
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.writers.video import VideoWriter
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.images import resize_image
from hierpose_ros.utils.stamps import to_nanoseconds

FRAME_RATES = {"kitti/0017": 10, "eth/Sunnyday": 14}
"""The sequences of these benchmarks, with their frames per second."""
DEMO_FPS = 60


def benchmark_in_process(data_directory: Path) -> None:
    """Print throughput and tracking scores for each choice of networks, and for the baseline. All decode frames."""
    from benchmarks.assembled import AssembledBaseline

    print_header("Sequence", "Networks", "Frames a second", "Times the baseline", "HOTA", "Switches")
    for sequence in _get_sequences(data_directory):
        source = CameraSource(sequence.inputs[0], Settings.from_flat(sequence.settings))
        baseline = AssembledBaseline(
            str(data_directory / YOLOX_NANO), "blazepose-full", FRAME_RATES[sequence.name], thread_count=2
        )
        baseline.warm_up(source.first_frame.image)
        start_s = perf_counter()
        for frame in source:
            baseline.process_image(frame.image)
        baseline_fps = source.frame_count / (perf_counter() - start_s)
        print_row(
            sequence.name, "Baseline", f"{baseline_fps:.1f}", "1", *_format_tracking_scores(baseline.lines, sequence)
        )
        for label, overrides in _get_network_choices(data_directory).items():
            result = run_pipeline(sequence.inputs, {**sequence.settings, **overrides})
            speeds = (f"{result.fps:.1f}", f"{result.fps / baseline_fps:.1f}")
            print_row(sequence.name, label, *speeds, *_format_tracking_scores(result.lines, sequence))


def benchmark_live(data_directory: Path) -> None:
    """Print the graph's latency and scores on KITTI 0017 at its own 10 Hz, for each choice of networks."""
    from benchmarks.graphs import play_through_graph

    sequence = list_sequences(data_directory)["kitti/0017"]
    print_header("Networks", "Frames out", "Latency: median", "95 %", "HOTA", "Switches")
    for label, overrides in _get_network_choices(data_directory).items():
        lines, latencies_s = play_through_graph(sequence.inputs, {**sequence.settings, **overrides}).decode_results()
        print_row(
            label,
            f"{100 * len(latencies_s) / len(lines):.0f} %",
            *(f"{1000 * latency_s:.0f} ms" for latency_s in np.percentile(latencies_s, (50, 95))),
            *_format_tracking_scores(lines, sequence),
        )


def benchmark_lock_step(data_directory: Path) -> None:
    """Print the CPU time and memory of the graph in lock-step, beside the CPU time of `hierpose run`."""
    from benchmarks.graphs import WARM_UP_FRAMES, play_through_graph

    print_header("0017 in lock-step", "CPU ms a frame", "`hierpose run`", "Times", "PSS", "By node")
    inputs = list_sequences(data_directory)["kitti/0017"].inputs
    for detector_label, detector in _get_detectors(data_directory).items():
        playback = play_through_graph(inputs, {"pose2d.detector": detector, "graph.lock_step": True})
        frame_count = len(playback.publish_times_s) - 2
        warm_up_s, total_s = (
            run_pipeline(inputs, {"pose2d.detector": detector, "input.frames": count}).cpu_time_s
            for count in (WARM_UP_FRAMES, frame_count)
        )
        graph_ms = sum(playback.cpu_ms.values())
        in_process_ms = 1000 * (total_s - warm_up_s) / (frame_count - WARM_UP_FRAMES)
        print_row(
            detector_label,
            f"{graph_ms:.0f}",
            f"{in_process_ms:.0f}",
            f"{graph_ms / in_process_ms:.2f}",
            f"{playback.pss_mb[-1]:.0f} MB",
            ", ".join(f"{node} {cpu_ms:.1f}" for node, cpu_ms in playback.cpu_ms.items()),
        )


def benchmark_dual(data_directory: Path) -> None:
    """Print the dual rig's throughput on the demo clip, scaled to 480x848 and played forward and backward."""
    from benchmarks.assembled import AssembledBaseline
    from benchmarks.graphs import play_through_graph

    def run_baseline(baseline: AssembledBaseline, images: list[Array]) -> None:
        for image in images[:baseline_frame_count]:
            baseline.process_image(image)

    directory = data_directory / "pose2sim_demo"
    settings = {"input.calibration": str(directory / "calibration.toml")}
    clips = {}
    for name in ("cam01", "cam02"):
        source = CameraSource(directory / f"multi/{name}.mp4", Settings.from_flat(settings))
        clips[name] = [resize_image(frame.image, (480, 848)) for frame in source]
    baseline_frame_count = 30
    baselines = [AssembledBaseline("detr-r50", "blazepose-heavy", DEMO_FPS, thread_count=1) for _ in clips]
    for baseline, images in zip(baselines, clips.values(), strict=True):
        baseline.warm_up(images[0])
    start_s = perf_counter()
    with ThreadPoolExecutor(len(clips)) as pool:
        list(pool.map(run_baseline, baselines, clips.values()))
    baseline_fps = baseline_frame_count / (perf_counter() - start_s)

    print_header("The dual rig's graph", "Frames a second", "Two baselines", "Times", "Ids")
    with TemporaryDirectory() as temporary_directory:
        paths = [Path(temporary_directory, f"{name}.mp4") for name in clips]
        for path, images in zip(paths, clips.values(), strict=True):
            writer = VideoWriter(path)
            for index, image in enumerate(islice(cycle(images + images[::-1]), 10 * DEMO_FPS)):
                writer.write(image, to_nanoseconds(index / DEMO_FPS))
            writer.close()
        for name, is_lock_step in (("In lock-step", True), (f"Live, at {DEMO_FPS} frames a second", False)):
            playback = play_through_graph(paths, settings | {"graph.lock_step": is_lock_step})
            lines, _ = playback.decode_results()
            ids = {person["id"] for line in lines for person in line["people"]}
            rates = playback.fps, baseline_fps, playback.fps / baseline_fps
            print_row(name, *(f"{rate:.1f}" for rate in rates), str(len(ids)))


def benchmark_memory(data_directory: Path) -> None:
    """Print the graph's memory over 10,000 frames of Sunnyday. The networks run at a low rate to save time."""
    from benchmarks.graphs import play_through_graph

    image_paths = sorted((data_directory / SUNNYDAY / "img1").iterdir())
    settings = {
        "input.fov": 65,
        "input.fps": 14,
        "pose2d.detector_period": 1.0,
        "pose2d.keypoints_a_frame": 1,
        "graph.lock_step": True,
    }
    with TemporaryDirectory() as temporary_directory:
        for index, path in enumerate(islice(cycle(image_paths + image_paths[::-1]), 10_000)):
            Path(temporary_directory, f"{index}{path.suffix}").symlink_to(path.absolute())
        playback = play_through_graph([Path(temporary_directory)], settings)
    samples = ", ".join(f"{pss_mb:.0f}" for pss_mb in playback.pss_mb)
    print(f"\nPSS in MB over {len(playback.results)} frames: {samples}")


def benchmark_recovery(data_directory: Path) -> None:
    """Print how long the output takes to resume after each node is killed and restarted."""
    from benchmarks.graphs import measure_recovery

    recovery_times_s, shutdown_time_s = measure_recovery(data_directory / SUNNYDAY, {"input.fov": 65, "input.fps": 5})
    print_header("Killed", "Seconds from its restart until people are published")
    for name, recovery_time_s in recovery_times_s.items():
        print_row(name, f"{recovery_time_s:.1f}")
    print(f"\nFrom Ctrl-C until every node has exited: {shutdown_time_s:.1f} s")


def _get_sequences(data_directory: Path) -> list[Sequence]:
    sequences = list_sequences(data_directory)
    return [sequences[name] for name in FRAME_RATES]


def _get_network_choices(data_directory: Path) -> dict[str, dict[str, str]]:
    """Return overrides of the settings, by table label."""
    yolox = {"pose2d.detector": str(data_directory / YOLOX_NANO)}
    return {"Default": {}, "YOLOX-nano, no near network": yolox | {"pose2d.near_keypoints": "none"}}


def _get_detectors(data_directory: Path) -> dict[str, str]:
    """Return the values of `pose2d.detector`, by table label."""
    return {"DETR": "detr-r50", "YOLOX-nano": str(data_directory / YOLOX_NANO)}


def _format_tracking_scores(lines: list[Line], sequence: Sequence) -> tuple[str, str]:
    scores = score_tracking(lines, sequence.read_tracking_truth())
    return f"{scores.hota:.1f}", str(scores.switches)


PARTS = {
    "in_process": benchmark_in_process,
    "live": benchmark_live,
    "lock_step": benchmark_lock_step,
    "dual": benchmark_dual,
    "memory": benchmark_memory,
    "recovery": benchmark_recovery,
}
