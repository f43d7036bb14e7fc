"""Every sequence with ground truth: its inputs, the settings that it runs with, and the function that scores it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks import kitti_scores
from benchmarks.odometry_scores import compute_drift, get_camera_poses, read_dead_reckoned_poses, read_odometry_poses
from benchmarks.scores import Line, read_limb_joints, score_multi_view, score_single_view
from benchmarks.tracking_scores import TrackingTruth, read_kitti_truth, read_mot_truth, score_tracking
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.calibration.kitti import KITTI_CAMERA_HEIGHT_M
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.sources.kitti_oxts import read_tracking_poses
from hierpose_ros.utils.arrays import Array, compute_norm

type Scores = dict[str, float]

RAW_DRIVE = "kitti_raw_0005/2011_09_26/2011_09_26_drive_0005_sync"
SUNNYDAY = "mot15_eth_sunnyday/train/ETH-Sunnyday"
YOLOX_NANO = "models/yolox_nano.onnx"
SHELF_CAMERAS = "cam0", "cam2", "cam4"
SHELF_RIGS = *combinations(SHELF_CAMERAS, 2), SHELF_CAMERAS
SHELF_ACTOR_COUNT = 3
"""The multi-view protocol scores the first three of Shelf's four actors."""
SHELF_FLOOR_M = -0.08
"""The height at which Shelf's heels and toes triangulate."""
HUMANEVA_CAMERAS = "C2", "C3"
MOT15_FOVS_DEG = {"ETH-Pedcross2": 65, "ADL-Rundle-8": 60, "PETS09-S2L1": 35, "TUD-Campus": 40}
"""Estimates, so these sequences are scored only in 2D."""
MUPOTS_SCENES = {"video": ("TS10", "TS12"), "keypoints": ("TS3", "TS7", "TS8", "TS11", "TS14", "TS17")}
ODOMETRY_FIRST_FRAMES = {"00": 15, "01": 0}
"""The first frame that is scored. The true poses at the start of sequence 00 are extrapolated."""


@dataclass(frozen=True)
class Sequence:
    """The equivalent of `hierpose run INPUTS --set SETTINGS`, and its scoring."""

    name: str
    """GROUP/SEQUENCE. The sequences of a group have the same scores."""
    inputs: list[Path]
    settings: Mapping[str, object]
    score: Callable[[list[Line]], Scores]
    """Scores the lines of people.jsonl. They may cover only the first frames."""
    has_images: bool = True
    read_tracking_truth: Callable[[], TrackingTruth] | None = None
    """For scoring a 2D tracker alone with `score_tracking`. None without labelled boxes and identities."""

    @property
    def group(self) -> str:
        return self.name.partition("/")[0]


def list_sequences(data_directory: Path) -> dict[str, Sequence]:
    """Return every sequence by name. No file is read until a sequence is run or scored."""
    listers = _list_kitti, _list_mot15, _list_odometry, _list_shelf, _list_humaneva, _list_mupots
    return {sequence.name: sequence for list_dataset in listers for sequence in list_dataset(data_directory)}


def _list_kitti(data_directory: Path) -> Iterator[Sequence]:
    for number in ("0013", "0017"):
        training = data_directory / f"kitti_tracking_{number}/training"
        yield Sequence(
            f"kitti/{number}",
            [training / "image_02" / number],
            {},
            partial(_score_kitti_tracking, training, number),
            read_tracking_truth=partial(read_kitti_truth, training, number),
        )
    training = data_directory / "kitti_object/training"
    yield Sequence(
        "kitti-object/images", [training / "image_2"], {"input.stills": True}, partial(_score_kitti_object, training)
    )
    stills = data_directory / "kitti_stills"
    settings = {
        "input.calibration": str(stills / "camera.yaml"),
        "input.stills": True,
        "ground.camera_height": KITTI_CAMERA_HEIGHT_M,
    }
    score = partial(_score_kitti_stills, stills)
    yield Sequence("kitti-stills/keypoints", [stills / "cam"], settings, score, has_images=False)


def _list_mot15(data_directory: Path) -> Iterator[Sequence]:
    def make_sequence(name: str, directory: Path, settings: Mapping[str, object]) -> Sequence:
        read_truth = partial(read_mot_truth, directory)
        return Sequence(name, [directory], settings, partial(_score_boxes, read_truth), read_tracking_truth=read_truth)

    calibration_path = data_directory / "mot15_eth_sunnyday/camera.yaml"
    yield make_sequence("eth/Sunnyday", data_directory / SUNNYDAY, {"input.calibration": str(calibration_path)})
    for name, fov_deg in MOT15_FOVS_DEG.items():
        yield make_sequence(f"mot15/{name}", data_directory / "mot15" / name, {"input.fov": fov_deg})


def _list_odometry(data_directory: Path) -> Iterator[Sequence]:
    for number, first_frame in ODOMETRY_FIRST_FRAMES.items():
        dataset = data_directory / f"kitti_odometry_{number}/dataset"
        score = partial(_score_drift, partial(read_odometry_poses, dataset / f"poses/{number}.txt"), first_frame)
        yield Sequence(f"odometry/{number}", [dataset / "sequences" / number], {}, score)
    drive = data_directory / RAW_DRIVE
    yield Sequence("odometry/raw-0005", [drive], {}, partial(_score_drift, partial(read_dead_reckoned_poses, drive), 0))


def _list_shelf(data_directory: Path) -> Iterator[Sequence]:
    directory = data_directory / "shelf"
    settings = {"input.calibration": str(directory / "calibration.toml"), "input.fps": 25}
    for name in SHELF_CAMERAS:
        score = partial(_score_calibrated_view, directory, name)
        view_settings = settings | {"ground.floor": SHELF_FLOOR_M}
        yield Sequence(f"shelf/{name}", [directory / name], view_settings, score, has_images=False)
    for names in SHELF_RIGS:
        score = partial(_score_rig, directory, SHELF_ACTOR_COUNT)
        inputs = [directory / name for name in names]
        yield Sequence(f"shelf-rig/{'+'.join(names)}", inputs, settings, score, has_images=False)


def _list_humaneva(data_directory: Path) -> Iterator[Sequence]:
    directory = data_directory / "humaneva_box"
    settings = {"input.calibration": str(directory / "calibration.toml"), "input.fps": 30}
    for name in HUMANEVA_CAMERAS:
        score = partial(_score_calibrated_view, directory, name)
        yield Sequence(f"humaneva/{name}", [directory / name], settings | {"ground.floor": 0}, score)
    inputs = [directory / name for name in HUMANEVA_CAMERAS]
    yield Sequence(f"humaneva-rig/{'+'.join(HUMANEVA_CAMERAS)}", inputs, settings, partial(_score_rig, directory, 1))


def _list_mupots(data_directory: Path) -> Iterator[Sequence]:
    for variant, scenes in MUPOTS_SCENES.items():
        for scene in scenes:
            directory = data_directory / "mupots" / variant / scene
            yield Sequence(
                f"mupots-{variant}/{scene}",
                [directory / "cam"],
                {"input.calibration": str(directory / "camera.yaml"), "input.fps": 30},
                partial(_score_mupots, directory),
                has_images=variant == "video",
            )


def read_rig_calibration(directory: Path, camera_name: str) -> Calibration:
    """Return the entry of `camera_name` in `directory`/calibration.toml."""
    return {entry.camera.name: entry for entry in read_calibrations(directory / "calibration.toml")}[camera_name]


def _score_boxes(read_truth: Callable[[], TrackingTruth], lines: list[Line]) -> Scores:
    return asdict(score_tracking(lines, read_truth()))


def _score_kitti_tracking(training_directory: Path, number: str, lines: list[Line]) -> Scores:
    labels = kitti_scores.read_kitti_labels(training_directory, number)
    distances = kitti_scores.score_distances(lines, labels)
    if (training_directory / "oxts").exists():
        true_poses = read_tracking_poses(training_directory, number, "2")
    else:  # The car stands.
        true_poses = np.tile(get_camera_poses(lines)[0], (max(label.frame for label in labels) + 1, 1, 1))
    scores = _score_boxes(partial(read_kitti_truth, training_directory, number), lines) | {
        "visible_recall": kitti_scores.score_visible_recall(lines, labels),
        "distance_error": distances.error,
        "recall": distances.recall,
        "speed_error": kitti_scores.score_speed(lines, labels, true_poses),
    }
    for band_name, band in kitti_scores.score_ellipse_coverage(lines, labels).items():
        scores |= {f"coverage_{band_name}": band.coverage, f"sigma_{band_name}": band.median_sigma}
    return scores | {"camera_travel": compute_norm(np.ptp(get_camera_poses(lines)[:, :3, 3], axis=0))}


def _score_kitti_object(training_directory: Path, lines: list[Line]) -> Scores:
    labels = kitti_scores.read_kitti_object_labels(training_directory)
    return _flatten_distance_scores(kitti_scores.score_distances(lines, labels))


def _score_kitti_stills(directory: Path, lines: list[Line]) -> Scores:
    [calibration] = read_calibrations(directory / "camera.yaml")
    distances = kitti_scores.score_still_distances(lines, directory / "truth.npz", calibration.camera)
    return _flatten_distance_scores(distances)


def _flatten_distance_scores(scores: kitti_scores.DistanceScores) -> Scores:
    return {
        "distance_error": scores.error,
        "recall": scores.recall,
        "coverage": scores.coverage,
        "sigma": scores.median_sigma,
    }


def _score_drift(read_true_poses: Callable[[], Array], first_frame: int, lines: list[Line]) -> Scores:
    return {"drift": compute_drift(get_camera_poses(lines), read_true_poses(), first_frame)}


def _score_calibrated_view(directory: Path, camera_name: str, lines: list[Line]) -> Scores:
    calibration = read_rig_calibration(directory, camera_name)
    truth = transform_points(invert_transform(calibration.world_from_camera), read_limb_joints(directory))
    return asdict(score_single_view(lines, truth, calibration.camera))


def _score_rig(directory: Path, actor_count: int, lines: list[Line]) -> Scores:
    return asdict(score_multi_view(lines, read_limb_joints(directory)[:, :actor_count]))


def _score_mupots(directory: Path, lines: list[Line]) -> Scores:
    [calibration] = read_calibrations(directory / "camera.yaml")
    return asdict(score_single_view(lines, read_limb_joints(directory), calibration.camera))
