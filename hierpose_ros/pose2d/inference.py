"""The networks of the 2D stage, and the clothing descriptor."""

import os
from pathlib import Path

from hierpose_ros.config import Pose2DSettings
from hierpose_ros.networks.depth import DepthRanker
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import (
    DETECTORS,
    KEYPOINT_NETWORKS,
    NEAR_KEYPOINT_NETWORKS,
    needs_near_keypoint_network,
)
from hierpose_ros.pose2d import clothing
from hierpose_ros.pose2d.detections import PoseDetections, split_keypoints
from hierpose_ros.pose2d.refinement import refine_keypoints
from hierpose_ros.utils.arrays import Array


class PoseInference:
    """Has no state between calls, so the cameras of one process may share it."""

    def __init__(self, settings: Pose2DSettings, *, process_count: int = 1) -> None:
        """`process_count` is the number of processes that run networks on this machine's cores."""
        thread_count = settings.threads or max(len(os.sched_getaffinity(0)) // process_count, 1)
        runtime = Runtime(thread_count, device=settings.device)
        detector_name, self.detect = DETECTORS.load_model(settings.detector, runtime)
        keypoints_name, self._keypoint_network = KEYPOINT_NETWORKS.load_model(settings.keypoints, runtime)
        self.names = {"detector": detector_name, "keypoints": keypoints_name}
        self._near_keypoint_network = None
        if needs_near_keypoint_network(settings.near_keypoints, keypoints_name, settings.device):
            name, self._near_keypoint_network = NEAR_KEYPOINT_NETWORKS.load_model(settings.near_keypoints, runtime)
            self.names["near_keypoints"] = name
        is_histogram = settings.clothing == "histogram"
        self._describe_clothing = clothing.compute_histograms if is_histogram else clothing.ClothingEncoder(runtime)
        depth_path = Path(settings.depth).expanduser()
        self.rank_depths = DepthRanker(runtime.load_network(depth_path)) if settings.depth else None

    def warm_up(self, image: Array | None = None) -> None:
        """Compile the keypoint networks, and the detector for the size of `image`."""
        if image is not None:
            self.detect(image)
        for network in filter(None, (self._keypoint_network, self._near_keypoint_network)):
            network.warm_up()

    def estimate_poses(
        self, image: Array, detections: Detections, tilts: Array, *, refine_near_people: bool = True
    ) -> PoseDetections:
        """Run the keypoint network in each box. `tilts` (N,) are the people's clockwise angles from upright."""
        boxes = detections.boxes
        estimates = self._keypoint_network(image, boxes, tilts)
        if self._near_keypoint_network and refine_near_people:
            refine_keypoints(self._near_keypoint_network, image, estimates, boxes, tilts)
        keypoints, scores = split_keypoints(estimates.keypoints)
        return PoseDetections(
            boxes=boxes,
            detector_scores=detections.scores,
            refined_boxes=estimates.boxes,
            person_scores=estimates.person_scores,
            keypoints=keypoints,
            scores=scores,
            clothing=self._describe_clothing(image, clothing.locate_spines(keypoints, scores, boxes)),
        )
