"""The fixed rig: accuracy, identity switches, speed, extrinsic calibration and appearance descriptors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.datasets import SHELF_ACTOR_COUNT, SHELF_RIGS, list_sequences
from benchmarks.rooms import Room, simulate_dancers, simulate_walkers
from benchmarks.running import print_header, print_row, run_pipeline, suppress_output
from benchmarks.scores import Line, PoseScores, read_limb_joints, score_multi_view
from hierpose_ros.body.skeleton import LIMB_JOINTS
from hierpose_ros.cli.calibrate import run_calibration
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.pipeline.multi_camera import MultiCameraPipeline
from hierpose_ros.pipeline.warm_up import warm_up_fusion
from hierpose_ros.pose2d import clothing
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.utils.arrays import Array, compute_norm

DEMO_CAMERAS = "cam01", "cam02", "cam03", "cam04"

type DescribedView = tuple[Array, Mapping[str, Array]]
"""The (N,) identities in one image, and their (N, D) descriptors by descriptor name."""
type DescribeBoxes = Callable[[Array, Array], Mapping[str, Array]]


def benchmark_shelf(data_directory: Path) -> None:
    """Print the scores of Shelf's three camera pairs and of all three cameras, beside Pose2Sim's."""
    from benchmarks.pose2sim import run_pose2sim

    directory = data_directory / "shelf"
    truth = read_limb_joints(directory)[:, :SHELF_ACTOR_COUNT]
    sequences = list_sequences(data_directory)

    def run_fusion(
        names: Sequence[str], overrides: Mapping[str, object], *, smooth: bool = False
    ) -> tuple[list[Line], float]:
        sequence = sequences[f"shelf-rig/{'+'.join(names)}"]
        result = run_pipeline(sequence.inputs, {**sequence.settings, **overrides}, smooth=smooth)
        return result.lines, result.stage_ms["fusion"]

    methods = {
        "Pose2Sim, tuned, non-causal": lambda names: run_pose2sim(directory, names),
        "Default": lambda names: run_fusion(names, {}),
        "`--floor 0`": lambda names: run_fusion(names, {"ground.floor": 0}),
        "`--smooth`": lambda names: run_fusion(names, {}, smooth=True),
    }
    print_header("Shelf", "Pairs: PCP", "MPJPE", "Switches", "ms", "Three views: PCP", "MPJPE", "Switches", "ms")
    for name, method in methods.items():
        results = [(score_multi_view(lines, truth), frame_ms) for lines, frame_ms in map(method, SHELF_RIGS)]
        cells = []
        for group in (results[:-1], results[-1:]):
            pcp, mpjpe, mean_ms = np.mean([(scores.pcp, scores.mpjpe, frame_ms) for scores, frame_ms in group], axis=0)
            switches = ", ".join(str(scores.switches) for scores, _ in group)
            cells += [f"{pcp:.1f}", f"{mpjpe:.1f}", switches, f"{mean_ms:.2f}"]
        print_row(name, *cells)


def benchmark_identities(data_directory: Path) -> None:
    """Print each Shelf rig's ids, and the range of each one's published stature after its first second."""
    print_header("Shelf, 4 people", "Ids", "Range of each id's stature, cm")
    for sequence in list_sequences(data_directory).values():
        if sequence.group != "shelf-rig":
            continue
        statures_by_id: dict[int, list[float]] = {}
        for line in run_pipeline(sequence.inputs, sequence.settings).lines:
            for person in line["people"]:
                statures_by_id.setdefault(person["id"], []).append(person["height"])
        settled = [statures[sequence.settings["input.fps"] :] for statures in statures_by_id.values()]
        ranges_cm = ", ".join(f"{100 * np.ptp(statures):.1f}" for statures in settled if statures)
        print_row(sequence.name, str(len(statures_by_id)), ranges_cm)


def benchmark_crowd(data_directory: Path) -> None:
    """Print fusion's time for the first frame of 50 simulated people in 16 cameras."""
    warm_up_fusion(Settings())
    room = simulate_walkers(data_directory, 50, 2, seed=5)
    frames = Room(room.joints[-2:], room.radius).simulate_frame_sets(np.arange(16) * 22.5)[0]
    pipeline = MultiCameraPipeline(Settings(), {frame.camera.name: 0 for frame in frames})
    people = pipeline.process(frames).people.people
    print_header("Simulated", "People published", "Fusion, s")
    print_row("First frame of 50 people in 16 cameras", str(len(people)), f"{pipeline.timer.totals_s['fusion']:.2f}")


def benchmark_simulated(data_directory: Path) -> None:
    """Print the scores of simulated rooms. Their seeds and clips were not used to tune the defaults."""
    warm_up_fusion(Settings())
    small_rooms = [simulate_walkers(data_directory, 3, 12, seed) for seed in range(20, 23)]
    scenarios = {
        "3 walkers, 2 cameras": [(room, (0, 90)) for room in small_rooms],
        "The same, one camera 40 ms earlier": [(room, (0, 90), (0, 0.04)) for room in small_rooms],
        "6 walkers, 2 cameras": [
            (simulate_walkers(data_directory, 6, 12, 30 + index), (0, 60 + 40 * index)) for index in range(3)
        ],
        "A couple's salsa, 2 cameras": [
            (simulate_dancers(data_directory, clip_number, 14), (0, 100)) for clip_number in (6, 7, 9, 11)
        ],
        "20 walkers, 8 cameras": [(simulate_walkers(data_directory, 20, 6, 40), tuple(range(0, 360, 45)))],
    }
    print_header("Simulated, no clothing", "Runs", "PCP", "MPJPE", "Switches", "Fusion, µs a person and view")
    for name, runs in scenarios.items():
        results = [_score_room(*arguments) for arguments in runs]
        pcp, mpjpe, mean_us = np.mean([(scores.pcp, scores.mpjpe, time_us) for scores, time_us in results], axis=0)
        switch_count = sum(scores.switches for scores, _ in results)
        print_row(name, str(len(runs)), f"{pcp:.1f}", f"{mpjpe:.1f}", str(switch_count), f"{mean_us:.0f}")


def benchmark_calibration(data_directory: Path) -> None:
    """Print the largest errors of `hierpose calibrate` against the datasets' own extrinsics."""
    sequences = list_sequences(data_directory).values()
    cases = [(sequence.inputs, sequence.settings) for sequence in sequences if sequence.group == "shelf-rig"]
    demo_paths, demo_settings = _get_demo_rig(data_directory)
    cases.append((demo_paths[:2], demo_settings))
    print_header("`calibrate`", "Degrees", "cm, after scale alignment", "Scale", "Clock, ms", "Seconds")
    for paths, settings in cases:
        name = ", ".join(path.stem for path in paths)
        start_s = perf_counter()
        with TemporaryDirectory() as temporary_directory:
            rig_path = Path(temporary_directory, "rig.toml")
            try:
                with suppress_output():
                    run_calibration(paths, rig_path, Settings.from_flat(settings), None, overwrite=False)
            except HierposeError as error:
                print_row(name, f"Refused: {str(error).partition('. ')[0]}", "", "", "", "")
                continue
            estimates = read_calibrations(rig_path)
        true_entries = read_calibrations(Path(settings["input.calibration"]))
        true_poses_by_name = {entry.camera.name: entry.world_from_camera for entry in true_entries}
        poses = _compute_relative_poses([entry.world_from_camera for entry in estimates])
        true_poses = _compute_relative_poses([true_poses_by_name[entry.camera.name] for entry in estimates])
        rotation_errors = Rotation.from_matrix(poses[:, :3, :3].swapaxes(1, 2) @ true_poses[:, :3, :3]).magnitude()
        scale = compute_norm(poses[:, :3, 3]).sum() / compute_norm(true_poses[:, :3, 3]).sum()
        translation_errors = compute_norm(poses[:, :3, 3] / scale - true_poses[:, :3, 3])
        print_row(
            name,
            f"{np.degrees(rotation_errors.max()):.2f}",
            f"{100 * translation_errors.max():.1f}",
            f"{scale:.2f}",
            f"{1000 * max(abs(entry.time_offset_s) for entry in estimates):.0f}",
            f"{perf_counter() - start_s:.0f}",
        )


def benchmark_clothing(data_directory: Path) -> None:
    """Print how well each appearance descriptor re-identifies people across cameras and across time."""
    inference = PoseInference(Settings().pose2d)
    extractors = {"Histogram": clothing.compute_histograms, "Encoder": clothing.ClothingEncoder(Runtime())}

    def describe_boxes(image: Array, boxes: Array) -> Mapping[str, Array]:
        poses = inference.estimate_poses(image, Detections(boxes, np.ones(len(boxes))), np.zeros(len(boxes)))
        spines = clothing.locate_spines(poses.keypoints, poses.scores, boxes)
        return {name: extract(image, spines) for name, extract in extractors.items()}

    trials = {
        "Across cameras": list(_pair_views_across_cameras(data_directory, describe_boxes)),
        "Across 2 s": list(_pair_views_across_time(data_directory, describe_boxes)),
    }
    print_header(
        "Clothing", "Descriptor", "Queries", "Rank-1", "Same is nearer than other", "Median distance: same", "Other"
    )
    for trial_name, view_pairs in trials.items():
        for name in extractors:
            is_rank1_correct = []
            same_distances = []
            other_distances = []
            for (query_ids, queries), (gallery_ids, gallery) in view_pairs:
                distances = 1 - queries[name] @ gallery[name].T
                is_same = query_ids[:, None] == gallery_ids
                same_distances += distances[is_same].tolist()
                other_distances += distances[~is_same].tolist()
                if len(gallery_ids) > 1:
                    is_rank1_correct += (gallery_ids[distances.argmin(1)] == query_ids)[is_same.any(1)].tolist()
            print_row(
                trial_name,
                name,
                str(len(is_rank1_correct)),
                f"{100 * np.mean(is_rank1_correct):.0f} %",
                f"{100 * (np.array(same_distances)[:, None] < other_distances).mean():.0f} %",
                f"{np.median(same_distances):.2f}",
                f"{np.median(other_distances):.2f}",
            )


def _score_room(
    room: Room, azimuths_deg: Sequence[float], time_leads_s: Sequence[float] = ()
) -> tuple[PoseScores, float]:
    """Return the room's scores, and fusion's microseconds per person and view."""
    frame_sets = room.simulate_frame_sets(azimuths_deg, time_leads_s)
    pipeline = MultiCameraPipeline(Settings(), {frame.camera.name: 0 for frame in frame_sets[0]})
    lines = [
        {"frame": index, "people": [vars(person) for person in pipeline.process(frames).people.people]}
        for index, frames in enumerate(frame_sets)
    ]
    frame_count, person_count = room.joints.shape[:2]
    time_us = 1e6 * pipeline.timer.totals_s["fusion"] / (frame_count * person_count * len(azimuths_deg))
    return score_multi_view(lines, room.joints[:, :, LIMB_JOINTS]), time_us


def _get_demo_rig(data_directory: Path) -> tuple[list[Path], dict[str, object]]:
    """Return the four videos of Pose2Sim's multi-person demo, and their settings."""
    directory = data_directory / "pose2sim_demo"
    paths = [directory / f"multi/{name}.mp4" for name in DEMO_CAMERAS]
    return paths, {"input.calibration": str(directory / "calibration.toml")}


def _compute_relative_poses(poses: Sequence[Array]) -> Array:
    """Return the poses after the first, in the first one's frame."""
    return invert_transform(poses[0]) @ np.array(poses[1:])


def _pair_views_across_cameras(
    data_directory: Path, describe_boxes: DescribeBoxes
) -> Iterator[tuple[DescribedView, DescribedView]]:
    """Yield the camera pairs of every tenth demo frame. The identities are fusion's own, from geometry."""
    paths, settings = _get_demo_rig(data_directory)
    sources = [CameraSource(path, Settings.from_flat(settings)) for path in paths]
    for line, *frames in zip(run_pipeline(paths, settings).lines, *sources, strict=True):
        if line["frame"] % 10 == 0:
            views = []
            for frame in frames:
                name = frame.camera.name
                people = [person for person in line["people"] if person["observed"] and name in person["boxes"]]
                boxes = np.array([person["boxes"][name] for person in people]).reshape(-1, 4)
                views.append((np.array([person["id"] for person in people]), describe_boxes(frame.image, boxes)))
            yield from combinations(views, 2)


def _pair_views_across_time(
    data_directory: Path, describe_boxes: DescribeBoxes
) -> Iterator[tuple[DescribedView, DescribedView]]:
    """Yield pairs of frames 2 s apart, every 0.5 s. The boxes and identities are the datasets' labels."""
    sequences = list_sequences(data_directory)
    for sequence, fps in ((sequences["eth/Sunnyday"], 14), (sequences["kitti/0017"], 10)):
        truth = sequence.read_tracking_truth()
        views = []
        for index, frame in enumerate(CameraSource(sequence.inputs[0], Settings.from_flat(sequence.settings))):
            if index % (fps // 2) == 0:
                is_scored = (truth.frames == index) & truth.is_scored
                views.append((truth.ids[is_scored], describe_boxes(frame.image, truth.boxes[is_scored])))
        yield from zip(views, views[4:], strict=False)


PARTS = {
    "shelf": benchmark_shelf,
    "identities": benchmark_identities,
    "crowd": benchmark_crowd,
    "simulated": benchmark_simulated,
    "calibration": benchmark_calibration,
    "clothes": benchmark_clothing,
}
