"""One JSON file with the keypoints of all frames: COCO's results format, which is also AlphaPose's default."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.resolver import CameraIdentity
from hierpose_ros.io.files import read_text, translate_read_errors
from hierpose_ros.io.sources.frame_numbering import find_camera_series, parse_frame_numbering
from hierpose_ros.io.sources.keypoints import SAMPLE_PERSON_COUNT, LayoutConverter, parse_person
from hierpose_ros.io.sources.openpose import parse_people
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.utils.arrays import Array

_ALPHAPOSE_FILE_NAME = "alphapose-results.json"
_MAX_FRAMES_PER_LISTED_IMAGE = 1000  # Sparser ids are not frame numbers.


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    if path.is_dir():
        path /= _ALPHAPOSE_FILE_NAME
    if not (path.suffix.lower() == ".json" and path.is_file()):
        return None
    people_by_image = _read_people_by_image(path)
    image_ids = list(people_by_image)
    if not options.is_stills and all(re.fullmatch(r"(0|[1-9]\d{0,5})\.jpg", image_id) for image_id in image_ids):
        # AlphaPose names a video's frames 0.jpg, 1.jpg and so on, whenever the first person appears.
        image_ids = [f"{number}.jpg" for number in range(max(int(name[:-4]) for name in image_ids) + 1)]
    stems = [re.sub(r"\.[A-Za-z]+$", "", image_id) for image_id in image_ids]
    numbering = parse_frame_numbering(stems, is_stills=options.is_stills)
    frame_count = numbering.frame_indices[-1] + 1
    if not options.is_stills and (find_camera_series(stems) or frame_count > _MAX_FRAMES_PER_LISTED_IMAGE * len(stems)):
        raise HierposeError(
            f"The image ids of {path}, {image_ids[0]} to {image_ids[-1]}, are not the frames of one camera. "
            "Pass one file for each camera, or --stills for unrelated images."
        )
    all_people = [person for people in people_by_image.values() for person in people]
    converter = LayoutConverter(path, Random(0).sample(all_people, min(len(all_people), SAMPLE_PERSON_COUNT)))

    def read_frames() -> Iterator[RawFrame]:
        """Yield every frame. The format omits those in which nobody was detected."""
        previous_index = -1
        for rank, (id_index, index) in enumerate(zip(numbering.order, numbering.frame_indices, strict=True)):
            stamp = numbering.stamps[rank] if numbering.stamps else None
            for empty_index in range(previous_index + 1, index):
                empty_stamp = None
                if numbering.stamps:
                    start, end = numbering.stamps[rank - 1 : rank + 1]
                    empty_stamp = start + (end - start) * (empty_index - previous_index) // (index - previous_index)
                yield RawFrame(empty_index, keypoints=converter.convert_people([]), stamp=empty_stamp)
            people = people_by_image.get(image_ids[id_index], [])
            yield RawFrame(index, keypoints=converter.convert_people(people), stamp=stamp)
            previous_index = index

    names = (path.parent.name,) if path.name == _ALPHAPOSE_FILE_NAME else (path.stem, path.parent.name)
    identity = CameraIdentity(path_names=names)
    return Recording(
        "keypoint results", read_frames, frame_count, identity, numbering=numbering, keypoint_sample=converter.sample
    )


def _read_people_by_image(path: Path) -> dict[str, list[Array]]:
    with translate_read_errors(path, "a COCO or AlphaPose results file, which lists `image_id` and `keypoints`"):
        content = json.loads(read_text(path))
        if not content:
            raise HierposeError("It has no detections. Check the output of the keypoint detector.")
        if isinstance(content, dict):
            if "people" in content:
                raise HierposeError("It is one frame of OpenPose's output. Pass its directory.")
            # AlphaPose's `open` and `cmu` formats.
            return {image_id: parse_people(frame) for image_id, frame in content.items()}
        people_by_image = defaultdict(list)
        for detection in content:
            people_by_image[str(detection["image_id"])].append(parse_person(detection["keypoints"]))
        return dict(people_by_image)
