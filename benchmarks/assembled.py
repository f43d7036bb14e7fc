"""The 2D baseline that a user would assemble from the same weights: float32, every frame, every person, ByteTrack."""

from pathlib import Path

import numpy as np
import onnxruntime
import supervision
from trackers import ByteTrackTracker

from benchmarks.scores import Line
from hierpose_ros.networks.backends.onnxruntime import OnnxNetwork
from hierpose_ros.networks.detectors import create_detector
from hierpose_ros.networks.keypoints import create_keypoint_network
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import DETECTORS, KEYPOINT_NETWORKS
from hierpose_ros.utils.arrays import Array


class _CpuOnnxNetwork(OnnxNetwork):
    def __init__(self, path: Path, thread_count: int) -> None:
        super().__init__(path, [("CPUExecutionProvider", {})])
        self.session_options = onnxruntime.SessionOptions()
        self.session_options.intra_op_num_threads = thread_count
        # Idle threads spin by default, which would take a core from the keypoint network.
        self.session_options.add_session_config_entry("session.intra_op.allow_spinning", "0")


class AssembledBaseline:
    """Uses this package's pre- and post-processing, so that the networks receive the same pixels."""

    def __init__(self, detector_name: str, keypoint_network_name: str, fps: float, thread_count: int) -> None:
        self._detector = create_detector(_CpuOnnxNetwork(DETECTORS.resolve_path(detector_name), thread_count))
        runtime = Runtime(thread_count, use_float32=True)
        network = runtime.load_network(KEYPOINT_NETWORKS.resolve_path(keypoint_network_name))
        self._keypoint_network = create_keypoint_network(network)
        self._tracker = ByteTrackTracker(frame_rate=fps)
        self.lines: list[Line] = []
        """The tracks so far, in the format of people.jsonl but without 3D fields."""

    def warm_up(self, image: Array) -> None:
        self._detector(image)
        self._keypoint_network(image, np.array([[0.0, 0.0, 16.0, 32.0]]))

    def process_image(self, image: Array) -> None:
        detections = self._detector(image)
        tracks = self._tracker.update(supervision.Detections(detections.boxes, confidence=detections.scores))
        people = [
            {"id": int(track_id), "boxes": {"cam0": box}, "keypoints": self._keypoint_network(image, box[None])}
            for track_id, box in zip(tracks.tracker_id, tracks.xyxy, strict=True)
            if track_id >= 0
        ]
        self.lines.append({"frame": len(self.lines), "people": people})
