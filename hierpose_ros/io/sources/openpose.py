"""A directory of OpenPose JSON files, one per frame. Pose2Sim and AlphaPose write them too."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.files import read_text, translate_read_errors
from hierpose_ros.io.sources.frame_files import find_keypoint_files, make_file_recording
from hierpose_ros.io.sources.keypoints import SAMPLE_PERSON_COUNT, LayoutConverter, parse_person
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.utils.arrays import Array

_KEYPOINT_KEYS = ("pose_keypoints_2d", "pose_keypoints", "joints")  # OpenPose, before 1.3, and AlphaPose's `cmu`.


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    json_paths = find_keypoint_files(path)
    if not json_paths:
        return None
    sample: list[Array] = []
    for json_path in Random(0).sample(json_paths, len(json_paths)):
        with suppress(HierposeError):  # An invalid file is reported when its frame is read.
            sample += _read_people(json_path)
        if len(sample) >= SAMPLE_PERSON_COUNT:
            break
    converter = LayoutConverter(path, sample)

    def read_frame(json_path: Path, index: int, stamp: int | None) -> RawFrame:
        return RawFrame(index, keypoints=converter.convert_people(_read_people(json_path)), stamp=stamp)

    recording = make_file_recording("OpenPose directory", path, json_paths, read_frame, options)
    return replace(recording, keypoint_sample=converter.sample)


def parse_people(frame: Mapping[str, Any]) -> list[Array]:
    """Return the (K, 3) keypoints of each person in the JSON object of one frame."""
    people = []
    for person in filter(None, frame["bodies"] if "bodies" in frame else frame["people"]):
        key = next((key for key in _KEYPOINT_KEYS if key in person), _KEYPOINT_KEYS[0])
        if person[key]:
            people.append(parse_person(person[key]))
    return people


def _read_people(path: Path) -> list[Array]:
    with translate_read_errors(path, "an OpenPose JSON file"):
        return parse_people(json.loads(read_text(path)))
