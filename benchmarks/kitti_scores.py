"""Scores against KITTI's 3D labels: distance error, covariance coverage, visible recall and heading error."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from benchmarks.scores import Line, Person, get_boxes, get_camera_pose, get_joints, match_by_cost
from hierpose_ros.geometry.boxes import compute_iou, get_sizes
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.io.calibration.kitti import read_kitti_calibration
from hierpose_ros.utils.arrays import Array, compute_norm

MIN_BOX_HEIGHT_PX = 25
"""KITTI does not label everyone who is smaller."""
MIN_DISTANCE_IOU = 0.5
MIN_VISIBLE_IOU = 0.3
MAX_VISIBLE_RANGE_M = 25.0
MAX_KEYPOINT_DISTANCE_PX = 40.0
LABEL_SIGMA_M = 0.1
"""The allowance for the error of a label's own position."""
FPS = 10
SPEED_HALF_WINDOW_FRAMES = 3
"""A label's speed is the central difference over twice this many frames."""
RANGE_BANDS_M = {"near": (0.0, 8.0), "middle": (8.0, 15.0), "far": (15.0, np.inf)}
_HORIZONTAL_AXES = np.array([1, 0, 1])  # Of the optical frame.


@dataclass(frozen=True)
class Label:
    """One labelled object in one frame. Vectors are in the optical frame of the left color camera."""

    frame: int
    id: int
    occlusion: int
    """0 for fully visible, 1 for partly occluded, 2 for largely occluded, 3 for unknown."""
    box: Array
    stature: float
    foot: Array
    """The center of the 3D box's bottom face."""
    forward: Array

    @property
    def distance(self) -> float:
        """The horizontal distance from the optical center."""
        return float(compute_norm(self.foot * _HORIZONTAL_AXES))


@dataclass(frozen=True)
class DistanceScores:
    error: float
    """The mean absolute error, in meters."""
    recall: float
    coverage: float
    """The fraction of true distances within 1.96 sigma of the estimate."""
    median_sigma: float


@dataclass(frozen=True)
class EllipseCoverage:
    """NaN stands for the scores of a range band with no matched label."""

    coverage: float
    """The fraction of labels inside the 95 % ellipse on the ground."""
    median_sigma: float
    """Along the ellipse's major axis, in meters, without the allowance for the label."""


def read_kitti_labels(training_directory: Path, sequence: str, class_name: str = "Pedestrian") -> list[Label]:
    """Read the labels of `class_name` in one sequence of the tracking benchmark."""
    camera_offset = _read_camera_offset(training_directory / "calib" / f"{sequence}.txt")
    rows = map(str.split, (training_directory / "label_02" / f"{sequence}.txt").read_text().splitlines())
    return [_parse_label(int(row[0]), int(row[1]), row[3:], camera_offset) for row in rows if row[2] == class_name]


def read_kitti_object_labels(training_directory: Path) -> list[Label]:
    """Read the pedestrians of the object benchmark. Frames are numbered in the order of their file names."""
    labels: list[Label] = []
    for frame, path in enumerate(sorted((training_directory / "label_2").glob("*.txt"))):
        camera_offset = _read_camera_offset(training_directory / "calib" / path.name)
        for class_name, *fields in map(str.split, path.read_text().splitlines()):
            if class_name == "Pedestrian":
                labels.append(_parse_label(frame, len(labels), fields, camera_offset))
    return labels


def match_labels(
    lines: list[Line], labels: Sequence[Label], min_iou: float = MIN_DISTANCE_IOU
) -> Iterator[tuple[Line, Label, Person | None]]:
    """Yield every label in the frames of `lines`, with its line and the person matched to it by box IoU, if any."""
    labels_by_frame = defaultdict(list)
    for label in labels:
        labels_by_frame[label.frame].append(label)
    for line in lines:
        frame_labels = labels_by_frame[line["frame"]]
        people, boxes = get_boxes(line)
        ious = compute_iou(np.array([label.box for label in frame_labels]).reshape(-1, 4), boxes)
        matched_people = {row: people[column] for row, column in match_by_cost(1 - ious, 1 - min_iou)}
        for row, label in enumerate(frame_labels):
            yield line, label, matched_people.get(row)


def score_visible_recall(lines: list[Line], labels: Sequence[Label]) -> float:
    """Return the matched fraction of unoccluded labels within MAX_VISIBLE_RANGE_M. Reads only people's `boxes`."""
    is_matched = [
        person is not None
        for _, label, person in match_labels(lines, labels, MIN_VISIBLE_IOU)
        if label.occlusion == 0 and label.distance <= MAX_VISIBLE_RANGE_M
    ]
    return float(np.mean(is_matched)) if is_matched else np.nan


def score_distances(lines: list[Line], labels: Sequence[Label]) -> DistanceScores:
    """Score the horizontal distance from the optical center, over the labels at least MIN_BOX_HEIGHT_PX tall."""
    matches = list(match_labels(lines, _remove_small_labels(labels)))
    errors_and_sigmas = [
        _compute_distance_error(line, person, label.distance, _HORIZONTAL_AXES)
        for line, label, person in matches
        if person is not None
    ]
    return _summarize_distances(errors_and_sigmas, len(matches))


def score_ellipse_coverage(lines: list[Line], labels: Sequence[Label]) -> dict[str, EllipseCoverage]:
    """Score `position_covariance` on the ground, for each of RANGE_BANDS_M. The world frame must have z up."""
    rows = []
    for line, label, person in match_labels(lines, _remove_small_labels(labels)):
        if person is not None:
            center = transform_points(get_camera_pose(line), label.foot - (0, label.stature / 2, 0))
            error = (person["position"] - center)[:2]
            covariance = np.array(person["position_covariance"])[:2, :2]
            mahalanobis_squared = error @ np.linalg.solve(covariance + LABEL_SIGMA_M**2 * np.eye(2), error)
            rows.append((label.distance, mahalanobis_squared, np.sqrt(np.linalg.eigvalsh(covariance)[-1])))
    distances, mahalanobis_squared, sigmas = np.reshape(rows, (-1, 3)).T
    is_inside = mahalanobis_squared <= chi2.ppf(0.95, df=2)
    coverages = {}
    for band_name, (min_range, max_range) in RANGE_BANDS_M.items():
        is_in_band = (min_range <= distances) & (distances < max_range)
        coverages[band_name] = (
            EllipseCoverage(is_inside[is_in_band].mean(), float(np.median(sigmas[is_in_band])))
            if is_in_band.any()
            else EllipseCoverage(np.nan, np.nan)
        )
    return coverages


def score_speed(lines: list[Line], labels: Sequence[Label], true_poses: Array) -> float:
    """Return the median absolute speed error after each track's first second. `true_poses` (T, 4, 4) have z up."""
    positions = {(label.id, label.frame): transform_points(true_poses[label.frame], label.foot) for label in labels}
    first_stamps = {person["id"]: line["stamp"] for line in reversed(lines) for person in line["people"]}
    errors = []
    for line, label, person in match_labels(lines, _remove_small_labels(labels)):
        before, after = (positions.get((label.id, label.frame + sign * SPEED_HALF_WINDOW_FRAMES)) for sign in (-1, 1))
        if person and before is not None and after is not None and line["stamp"] - first_stamps[person["id"]] >= 1:
            true_speed = np.linalg.norm((after - before)[:2]) * FPS / (2 * SPEED_HALF_WINDOW_FRAMES)
            errors.append(abs(np.linalg.norm(person["velocity"][:2]) - true_speed))
    return float(np.median(errors)) if errors else np.nan


def score_heading(lines: list[Line], labels: Sequence[Label]) -> float:
    """Return the median absolute heading error, in degrees."""
    errors = []
    for line, label, person in match_labels(lines, labels):
        if person is not None:
            x, y, _ = get_camera_pose(line)[:3, :3] @ label.forward
            errors.append(abs((np.degrees(person["heading"] - np.arctan2(y, x)) + 180) % 360 - 180))
    return float(np.median(errors))


def score_still_distances(lines: list[Line], truth_path: Path, camera: Camera) -> DistanceScores:
    """Score the straight-line distance in kitti_stills, where people are matched by their keypoints."""
    truth = dict(np.load(truth_path))
    errors_and_sigmas = []
    label_count = 0
    for line in lines:
        is_in_frame = truth["frame"] == line["frame"]
        label_count += is_in_frame.sum()
        pixels = camera.project(transform_points(invert_transform(get_camera_pose(line)), get_joints(line)))
        costs = np.median(compute_norm(truth["keypoints"][is_in_frame][:, None, :, :2] - pixels), axis=-1)
        for row, column in match_by_cost(costs, MAX_KEYPOINT_DISTANCE_PX):
            true_distance = truth["distance"][is_in_frame][row]
            errors_and_sigmas.append(_compute_distance_error(line, line["people"][column], true_distance, np.ones(3)))
    return _summarize_distances(errors_and_sigmas, label_count)


def _read_camera_offset(calibration_path: Path) -> Array:
    """Return the translation from the reference camera's frame, which the labels use, to the left color camera's."""
    projection = read_kitti_calibration(calibration_path)["P2"].reshape(3, 4)
    return np.linalg.solve(projection[:, :3], projection[:, 3])


def _parse_label(frame: int, track_id: int, fields: Sequence[str], camera_offset: Array) -> Label:
    """Parse the fields that follow the class name."""
    (_, occlusion, _), box, (stature, _, _), foot, (yaw,) = np.split(np.array(fields, float), [3, 7, 10, 13])
    forward = np.array([np.cos(yaw), 0, -np.sin(yaw)])
    return Label(frame, track_id, int(occlusion), box, stature, foot + camera_offset, forward)


def _remove_small_labels(labels: Sequence[Label]) -> list[Label]:
    return [label for label in labels if get_sizes(label.box)[1] >= MIN_BOX_HEIGHT_PX]


def _compute_distance_error(line: Line, person: Person, true_distance: float, axes: Array) -> tuple[float, float]:
    """Return the error and the sigma of the distance from the optical center, along the `axes` that are 1."""
    world_from_camera = get_camera_pose(line)
    position_in_camera = transform_points(invert_transform(world_from_camera), np.array(person["position"]))
    offset = world_from_camera[:3, :3] @ (position_in_camera * axes)
    distance = np.linalg.norm(offset)
    return distance - true_distance, np.sqrt(offset @ np.array(person["position_covariance"]) @ offset) / distance


def _summarize_distances(errors_and_sigmas: list[tuple[float, float]], label_count: int) -> DistanceScores:
    if not errors_and_sigmas:
        return DistanceScores(np.nan, 0.0, np.nan, np.nan)
    errors, sigmas = np.abs(errors_and_sigmas).T
    coverage = (errors < 1.96 * sigmas).mean()
    return DistanceScores(errors.mean(), len(errors) / label_count, coverage, float(np.median(sigmas)))
