"""The range of a partly covered person, against that of the same person uncovered."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.datasets import list_sequences
from benchmarks.running import print_header, print_row
from hierpose_ros.body import skeleton
from hierpose_ros.config import Settings
from hierpose_ros.geometry.boxes import compute_iou, get_sizes
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.records import Frame, People3D, Person3D
from hierpose_ros.utils.arrays import Array

SEQUENCE_NAMES = ("humaneva/C2", "humaneva/C3", "mupots-video/TS10", "mupots-video/TS12")
FRAME_COUNT = 16
COVER_COLOR = (70, 90, 130)
COVERS = {"below the waist": (0.85, np.inf), "below the chest": (0.4, np.inf), "above the shoulders": (-np.inf, 0.0)}
"""The covered rows, in spine lengths down from the shoulders."""


def run_frames(frames: Sequence[Frame], settings: Settings, inference: PoseInference) -> People3D:
    """Return the result for the last of `frames`."""
    pipeline = MonocularPipeline(settings, inference)
    return [pipeline.process([frame]) for frame in frames][-1].people


def cover_rows(frame: Frame, rows: Array) -> Frame:
    image = frame.image.copy()
    image[slice(*np.clip(rows, 0, len(image)).astype(int))] = COVER_COLOR
    return replace(frame, image=image)


def measure_range(person: Person3D, people: People3D) -> tuple[float, float]:
    """Return the person's distance from the camera, and its sigma."""
    offset = person.position - people.views[0].world_from_camera[:3, 3]
    distance = np.linalg.norm(offset)
    return distance, np.sqrt(offset @ person.position_covariance @ offset) / distance


def benchmark_covers(data_directory: Path) -> None:
    """Cover the tallest person's rows in the first frames of each sequence, and print the ratio of the ranges."""
    sequences = list_sequences(data_directory)
    inference = PoseInference(Settings().pose2d)
    print_header("Sequence", "Covered", "Range over uncovered", "Difference in sigmas")
    for name in SEQUENCE_NAMES:
        settings = Settings.from_flat(sequences[name].settings)
        frames = [frame for (frame,) in islice(MultiCameraSource(sequences[name].inputs, settings), FRAME_COUNT)]
        uncovered = run_frames(frames, settings, inference)
        person_2d = max(uncovered.views[0].people.people, key=lambda person: get_sizes(person.box)[1])
        (reference,) = (person for person in uncovered.people if person.id == person_2d.id)
        reference_range, _ = measure_range(reference, uncovered)
        shoulder_row = skeleton.compute_mid_shoulder(person_2d.keypoints)[1]
        spine_length = skeleton.compute_mid_hip(person_2d.keypoints)[1] - shoulder_row
        for cover_name, extent in COVERS.items():
            rows = shoulder_row + spine_length * np.array(extent)
            covered = run_frames([cover_rows(frame, rows) for frame in frames], settings, inference)
            boxes = np.array([person.boxes.get(covered.camera_name, np.zeros(4)) for person in covered.people])
            ious = compute_iou(person_2d.box[None], boxes.reshape(-1, 4))[0]
            if ious.max(initial=0) < 0.15:
                print_row(name, cover_name, "missed", "")
                continue
            covered_range, sigma = measure_range(covered.people[ious.argmax()], covered)
            ratio = covered_range / reference_range
            print_row(name, cover_name, f"{ratio:.2f}", f"{abs(covered_range - reference_range) / sigma:.1f}")


PARTS = {"covers": benchmark_covers}
