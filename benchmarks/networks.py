"""Scores the 2D networks on COCO val2017, which is not part of the benchmark data.

    python -m benchmarks.networks COCO_DIRECTORY [--set KEY=VALUE] [--images 600]

COCO_DIRECTORY has the official layout. Keypoints are estimated in the true boxes.
"""

import argparse
import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from time import process_time
from typing import Any

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.running import print_header, print_row
from hierpose_ros.body import skeleton
from hierpose_ros.config import Settings
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.pose2d.orientation import ImageRotation
from hierpose_ros.pose2d.stage import Pose2DStage
from hierpose_ros.records import MIN_VISIBLE_SCORE, Frame
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.threads import limit_library_threads

type Annotation = dict[str, Any]

MIN_FOUND_SIZE_PX = 100
MIN_FOUND_IOU = 0.5
MAX_UPRIGHT_TILT = np.radians(30)
MIN_LYING_TILT = np.radians(60)
MAX_ORIENTATION_IMAGES = 60


def read_images(coco: COCO, directory: Path, image_ids: list[int]) -> Iterator[tuple[Array, list[Annotation]]]:
    """Yield each image with the annotations of its people who have keypoints."""
    for image_id in image_ids:
        people = [person for person in coco.imgToAnns[image_id] if person["num_keypoints"]]
        if people:
            yield cv2.imread(str(directory / "val2017" / coco.imgs[image_id]["file_name"])), people


def get_boxes(people: list[Annotation]) -> Array:
    boxes = np.array([person["bbox"] for person in people]).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def get_keypoints(person: Annotation) -> Array:
    return np.reshape(person["keypoints"], (-1, 3))


def benchmark_keypoints(inference: PoseInference, coco: COCO, directory: Path, image_count: int) -> None:
    """Print the keypoint AP, the mean OKS of whole and of upper bodies, and how often ankles are invented."""
    image_ids = sorted(coco.imgs)[:image_count]
    results = []
    rows = []
    duration_s = 0.0
    with redirect_stdout(io.StringIO()):
        oks_sigmas = COCOeval(iouType="keypoints").params.kpt_oks_sigmas
    for image, people in read_images(coco, directory, image_ids):
        start_s = process_time()
        poses = inference.estimate_poses(
            image, Detections(get_boxes(people), np.ones(len(people))), np.zeros(len(people))
        )
        duration_s += process_time() - start_s
        for person, keypoints, scores in zip(people, poses.keypoints, poses.scores, strict=True):
            truth = get_keypoints(person)
            is_labelled = truth[:, 2] > 0
            errors = np.square(keypoints - truth[:, :2]).sum(1) / (8 * person["area"] * oks_sigmas**2)
            is_whole = is_labelled[skeleton.LIMB_JOINTS].all()
            is_upper = is_labelled[skeleton.LIMBS[:2, 0]].all() and not is_labelled[skeleton.LIMBS[2:, 1:]].any()
            has_ankles = scores[skeleton.ANKLES].max() >= MIN_VISIBLE_SCORE
            rows.append((np.exp(-errors)[is_labelled].mean(), is_whole, is_upper, has_ankles))
            flat_keypoints = np.column_stack([keypoints, scores]).ravel().tolist()
            results.append(
                {"image_id": person["image_id"], "category_id": 1, "keypoints": flat_keypoints, "score": scores.mean()}
            )
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(coco, coco.loadRes(results), "keypoints")
        evaluation.params.imgIds = image_ids
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    oks, is_whole, is_upper, has_ankles = map(np.array, zip(*rows, strict=True))
    print_header(
        "People", "AP", "OKS, whole bodies", "OKS, upper bodies", "Upper bodies given ankles", "CPU ms a person"
    )
    values = (oks[is_whole].mean(), oks[is_upper].mean(), has_ankles[is_upper].mean(), 1000 * duration_s / len(rows))
    print_row(str(len(rows)), f"{100 * evaluation.stats[0]:.1f}", *(f"{value:.3f}" for value in values))


def compute_tilt(person: Annotation) -> float:
    """Return the spine's absolute angle from upright; NaN for a small person or an unlabelled torso."""
    keypoints = get_keypoints(person)
    x, y, _ = skeleton.compute_mid_shoulder(keypoints) - skeleton.compute_mid_hip(keypoints)
    is_usable = keypoints[skeleton.TORSO, 2].all() and max(person["bbox"][2:]) >= MIN_FOUND_SIZE_PX
    return abs(np.arctan2(x, -y)) if is_usable else np.nan


def benchmark_orientations(inference: PoseInference, coco: COCO, directory: Path) -> None:
    """Print the fraction of upright, lying and turned people that the 2D stage publishes with keypoints in a still."""
    tilts = {annotation_id: compute_tilt(person) for annotation_id, person in coco.anns.items()}
    upright_ids = {annotation_id for annotation_id, tilt in tilts.items() if tilt < MAX_UPRIGHT_TILT}
    lying_ids = {annotation_id for annotation_id, tilt in tilts.items() if tilt > MIN_LYING_TILT}
    print_header("People", "Count", "Found")
    for name, annotation_ids, quarter_turns in (
        ("upright", upright_ids, 0),
        ("lying", lying_ids, 0),
        ("turned 90 degrees", upright_ids, 1),
    ):
        image_ids = sorted({coco.anns[annotation_id]["image_id"] for annotation_id in annotation_ids})
        is_found = []
        for image, people in read_images(coco, directory, image_ids[:MAX_ORIENTATION_IMAGES]):
            rotation = ImageRotation(quarter_turns, *image.shape[1::-1])
            frame = Frame(0, Camera.from_fov(60, *rotation.upright_size), rotation.rotate_image(image))
            published = map(rotation.restore_person, Pose2DStage(Settings(), inference).track_people(frame).people)
            boxes = np.array([person.box for person in published if person.scores.any()]).reshape(-1, 4)
            true_boxes = get_boxes([person for person in people if person["id"] in annotation_ids])
            is_found += list(box_ops.compute_iou(true_boxes, boxes).max(1, initial=0) >= MIN_FOUND_IOU)
        print_row(name, str(len(is_found)), f"{np.mean(is_found):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.networks", description=__doc__)
    parser.add_argument("coco_directory", type=Path)
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="override a setting")
    parser.add_argument("--images", type=int, default=600, help="the number of images whose keypoints are scored")
    parser.add_argument("--only", choices=["keypoints", "orientations"])
    arguments = parser.parse_args()

    limit_library_threads()
    overrides = dict(assignment.split("=", 1) for assignment in arguments.set)
    inference = PoseInference(Settings.from_flat({"pose2d.threads": 1} | overrides).pose2d)
    inference.warm_up()
    with redirect_stdout(io.StringIO()):
        coco = COCO(arguments.coco_directory / "annotations/person_keypoints_val2017.json")
    if arguments.only != "orientations":
        benchmark_keypoints(inference, coco, arguments.coco_directory, arguments.images)
    if arguments.only != "keypoints":
        benchmark_orientations(inference, coco, arguments.coco_directory)


if __name__ == "__main__":
    main()
