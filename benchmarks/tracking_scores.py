"""HOTA and identity switches, computed by the `trackeval` package from people's `id` and `boxes`."""

from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numpy as np

from benchmarks.kitti_scores import MIN_BOX_HEIGHT_PX
from benchmarks.scores import Line, get_boxes, match_by_cost
from hierpose_ros.geometry.boxes import compute_areas, compute_intersection_areas, compute_iou, get_sizes
from hierpose_ros.utils.arrays import Array

MIN_MATCH_IOU = 0.5


@dataclass(frozen=True)
class TrackingTruth:
    """Ground-truth boxes, one row for each. Frames count from 0."""

    frames: Array
    ids: Array
    boxes: Array
    is_scored: Array
    """False for a distractor, which is ignored together with the output box that matches it."""
    is_ignore_region: Array
    """An unmatched output box that lies mostly inside such a region is ignored."""
    min_height_px: float = 0
    """An unmatched output box that is shorter is ignored."""


@dataclass(frozen=True)
class TrackingScores:
    hota: float
    detection_accuracy: float
    """DetA. It is a percentage, as HOTA and AssA are."""
    association_accuracy: float
    switches: int
    false_negatives: int
    false_positives: int


def read_mot_truth(sequence_directory: Path) -> TrackingTruth:
    """Read gt/gt.txt of a MOTChallenge sequence."""
    frames, ids, x, y, width, height, flags = np.loadtxt(sequence_directory / "gt/gt.txt", delimiter=",").T[:7]
    boxes = np.column_stack([x, y, x + width, y + height])
    return TrackingTruth(frames - 1, ids, boxes, flags > 0, np.zeros(len(boxes), bool))


def read_kitti_truth(training_directory: Path, sequence: str) -> TrackingTruth:
    """Read a KITTI tracking sequence. Cyclists, seated people and small pedestrians are distractors."""
    rows = np.loadtxt(training_directory / "label_02" / f"{sequence}.txt", dtype=str)
    rows = rows[np.isin(rows[:, 2], ("Pedestrian", "Cyclist", "Person", "DontCare"))]
    frames, ids = rows[:, :2].astype(float).T
    boxes = rows[:, 6:10].astype(float)
    is_scored = (rows[:, 2] == "Pedestrian") & (get_sizes(boxes)[:, 1] >= MIN_BOX_HEIGHT_PX)
    return TrackingTruth(frames, ids, boxes, is_scored, rows[:, 2] == "DontCare", MIN_BOX_HEIGHT_PX)


def score_tracking(lines: list[Line], truth: TrackingTruth) -> TrackingScores:
    """Score every person who has a box, in the frames that `lines` covers."""
    with redirect_stdout(StringIO()):  # The import reports optional dependencies that the metrics do not use.
        from trackeval.metrics import CLEAR, HOTA

    true_ids = []
    tracker_ids = []
    ious = []
    for line in lines:
        ids, boxes = _select_scored_boxes(line, truth)
        is_scored = (truth.frames == line["frame"]) & truth.is_scored
        true_ids.append(truth.ids[is_scored])
        tracker_ids.append(ids)
        ious.append(compute_iou(truth.boxes[is_scored], boxes))

    sequence = {"num_timesteps": len(lines), "similarity_scores": ious}
    for side, ids_by_frame in (("gt", true_ids), ("tracker", tracker_ids)):
        unique_ids = np.unique(np.concatenate(ids_by_frame))
        sequence[f"{side}_ids"] = [np.searchsorted(unique_ids, ids) for ids in ids_by_frame]
        sequence[f"num_{side}_ids"] = len(unique_ids)
        sequence[f"num_{side}_dets"] = sum(map(len, ids_by_frame))
    hota = HOTA().eval_sequence(sequence)
    clear = CLEAR({"PRINT_CONFIG": False}).eval_sequence(sequence)
    return TrackingScores(
        hota=100 * hota["HOTA"].mean(),
        detection_accuracy=100 * hota["DetA"].mean(),
        association_accuracy=100 * hota["AssA"].mean(),
        switches=int(clear["IDSW"]),
        false_negatives=int(clear["CLR_FN"]),
        false_positives=int(clear["CLR_FP"]),
    )


def _select_scored_boxes(line: Line, truth: TrackingTruth) -> tuple[Array, Array]:
    """Return the ids and boxes of the line's people, without those that `truth` says to ignore."""
    people, boxes = get_boxes(line)
    is_in_frame = truth.frames == line["frame"]
    region_overlaps = compute_intersection_areas(boxes, truth.boxes[is_in_frame & truth.is_ignore_region])
    is_in_region = region_overlaps.max(1, initial=0) > compute_areas(boxes) / 2
    keep_mask = ~is_in_region & (get_sizes(boxes)[:, 1] >= truth.min_height_px)
    is_object = is_in_frame & ~truth.is_ignore_region
    for row, column in match_by_cost(1 - compute_iou(truth.boxes[is_object], boxes), 1 - MIN_MATCH_IOU):
        keep_mask[column] = truth.is_scored[is_object][row]
    return np.array([person["id"] for person in people])[keep_mask], boxes[keep_mask]
