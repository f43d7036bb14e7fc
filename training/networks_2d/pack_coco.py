"""Pack COCO train2017 into labels.npz and JPEG shards.

    python -m training.networks_2d.pack_coco COCO_DIRECTORY OUTPUT_DIRECTORY

COCO_DIRECTORY has the official layout: annotations/person_keypoints_train2017.json and train2017/. Labels are stored in
normalized coordinates, so the image files may have been resized.
"""

import io
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

MAX_BOXES = 16
MIN_CROWD_SIZE = 13
"""COCO stops labelling individuals at about this count, so such an image usually holds unlabelled people."""
MAX_BACKGROUND_FRACTION = 0.08
MAX_SHARD_BYTES = 58_000_000
MAX_JPEG_BYTES = 70_000
JPEG_QUALITY = 80


def read_jpeg(path: Path) -> tuple[bytes, tuple[int, int]]:
    """Return the file's bytes, recompressed if over MAX_JPEG_BYTES, and its width and height."""
    jpeg = path.read_bytes()
    image = Image.open(io.BytesIO(jpeg))
    if len(jpeg) > MAX_JPEG_BYTES:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=JPEG_QUALITY)
        jpeg = buffer.getvalue()
    return jpeg, image.size


def normalize_box(annotation: dict, image_size: tuple[int, int]) -> np.ndarray:
    x, y, width, height = annotation["bbox"]
    return np.array([x, y, x + width, y + height]) / np.tile(image_size, 2)


def main() -> None:
    coco_directory, output_directory = map(Path, sys.argv[1:])
    coco = json.loads((coco_directory / "annotations/person_keypoints_train2017.json").read_text())
    annotations_by_image = defaultdict(list)
    for annotation in coco["annotations"]:
        annotations_by_image[annotation["image_id"]].append(annotation)
    images = [image for image in coco["images"] if image["id"] in annotations_by_image]
    backgrounds = [image for image in coco["images"] if image["id"] not in annotations_by_image]
    images += backgrounds[: int(MAX_BACKGROUND_FRACTION * len(images))]
    np.random.default_rng(0).shuffle(images)

    output_directory.mkdir(parents=True, exist_ok=True)
    labels = defaultdict(list)
    shard = bytearray()
    shard_index = 0
    for image_index, image in enumerate(images):
        jpeg, stored_size = read_jpeg(coco_directory / "train2017" / image["file_name"])
        if len(shard) + len(jpeg) > MAX_SHARD_BYTES:
            (output_directory / f"shard{shard_index}.bin").write_bytes(shard)
            shard.clear()
            shard_index += 1
        shard += jpeg

        image_size = image["width"], image["height"]
        annotations = annotations_by_image[image["id"]]
        people = [annotation for annotation in annotations if not annotation["iscrowd"]]
        boxes = np.zeros((MAX_BOXES, 4))
        for box, person in zip(boxes, sorted(people, key=lambda person: -person["area"]), strict=False):
            box[:] = normalize_box(person, image_size)
        labels["image_ids"].append(image["id"])
        labels["image_sizes"].append(np.float32(image_size))
        labels["stored_sizes"].append(stored_size)
        labels["image_boxes"].append(boxes.astype(np.float32))
        labels["has_crowd"].append(len(people) < len(annotations) or len(people) >= MIN_CROWD_SIZE)
        labels["byte_counts"].append(len(jpeg))
        labels["shard_indices"].append(shard_index)
        for person in people:
            if person["num_keypoints"]:
                keypoints = np.reshape(person["keypoints"], (-1, 3)) / (*image_size, 1)
                labels["image_indices"].append(image_index)
                labels["instance_boxes"].append(normalize_box(person, image_size).astype(np.float32))
                labels["instance_keypoints"].append(keypoints.astype(np.float32))
    (output_directory / f"shard{shard_index}.bin").write_bytes(shard)
    np.savez_compressed(output_directory / "labels.npz", **{name: np.array(rows) for name, rows in labels.items()})
    print(f"{len(images)} images in {shard_index + 1} shards, {len(labels['image_indices'])} people with keypoints")


if __name__ == "__main__":
    main()
