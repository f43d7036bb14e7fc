"""When the detector runs: offline by the stamps alone, live in a thread beside the frames."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import pairwise
from time import perf_counter
from typing import override

import numpy as np

from hierpose_ros.networks.detectors import Detections
from hierpose_ros.networks.detectors.base import MAX_INPUT_PIXELS
from hierpose_ros.pose2d.flow import FlowImage, estimate_flow
from hierpose_ros.pose2d.load_control import LoadController
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.images import resize_image
from hierpose_ros.utils.stamps import to_seconds

# Fractions of the period.
_MIN_REQUESTED_INTERVAL = 0.3
_STAMP_JITTER = 0.05

_DEADLINE_S = 0.08
"""For how long a live frame waits for its own detections."""
_MAX_DETECTION_TIME_S = 0.15
_IMAGE_SCALES = (1.0, 0.8, 0.64, 0.5)
"""By load level. Small, distant people are the first to be lost."""
_MAX_PROPAGATION_STEPS = 8
_MAX_HISTORY_LENGTH = 64


class DetectorScheduler:
    """Runs the detector every `period_s`, or sooner on request, and waits for it."""

    def __init__(self, detect: Callable[[Array], Detections], period_s: float) -> None:
        self._detect = detect
        self._period_s = period_s
        self.reset()

    def reset(self) -> None:
        self._last_stamp: int | None = None

    def get_detections(
        self, image: Array, flow_image: FlowImage, stamp: int, *, is_requested: bool
    ) -> Detections | None:
        """Return the people in `image`, or None for a frame that the detector skips."""
        return self._detect(image) if self._claim_frame(stamp, is_requested) else None

    def _claim_frame(self, stamp: int, is_requested: bool) -> bool:
        min_interval_s = self._period_s * ((_MIN_REQUESTED_INTERVAL if is_requested else 1) - _STAMP_JITTER)
        if self._last_stamp is not None and to_seconds(stamp - self._last_stamp) < min_interval_s:
            return False
        self._last_stamp = stamp
        return True


class LiveDetectorScheduler(DetectorScheduler):
    """Runs the detector in a thread. A frame waits for it until _DEADLINE_S, unless its last run took longer.

    Late detections are propagated to the current frame by optical flow, and a slow detector gets a smaller image.
    """

    def __init__(self, detect: Callable[[Array], Detections], period_s: float) -> None:
        self._executor = ThreadPoolExecutor(1, "detector")
        self._load = LoadController(_MAX_DETECTION_TIME_S, len(_IMAGE_SCALES))
        self._last_duration_s = 0.0
        super().__init__(detect, period_s)

    @override
    def reset(self) -> None:
        super().reset()
        self._pending: Future[Detections] | None = None
        self._history: list[FlowImage] = []
        """The frames since the one that `_pending` is for."""

    @override
    def get_detections(
        self, image: Array, flow_image: FlowImage, stamp: int, *, is_requested: bool
    ) -> Detections | None:
        # Without any detections yet, a result would claim that nobody is there.
        timeout_s = None if self._last_stamp is None else _DEADLINE_S * (self._last_duration_s < _DEADLINE_S)
        if self._pending is not None:
            if len(self._history) > _MAX_HISTORY_LENGTH:
                del self._history[1::2]
            self._history.append(flow_image)
        elif self._claim_frame(stamp, is_requested):
            self._pending = self._executor.submit(self._detect_at_load_level, image)
            self._history = [flow_image]
            wait([self._pending], timeout_s)
        if self._pending is None or not self._pending.done():
            return None
        finished = self._pending
        self._pending = None
        return self._propagate_detections(finished.result())

    def _detect_at_load_level(self, image: Array) -> Detections:
        start_time = perf_counter()
        height, width = image.shape[:2]
        scale = min(1.0, np.sqrt(MAX_INPUT_PIXELS / (width * height))) * _IMAGE_SCALES[self._load.level]
        size = (max(round(width * scale), 1), max(round(height * scale), 1)) if self._load.level else (width, height)
        detections = self._detect(resize_image(image, size))
        self._last_duration_s = perf_counter() - start_time
        self._load.add_duration(self._last_duration_s)
        return replace(detections, boxes=detections.boxes * np.tile(np.divide((width, height), size), 2))

    def _propagate_detections(self, detections: Detections) -> Detections:
        if not len(detections):
            return detections
        indices = np.unique(np.linspace(0, len(self._history) - 1, _MAX_PROPAGATION_STEPS + 1).round().astype(int))
        boxes = detections.boxes
        shifts = np.zeros((len(boxes), 2))
        for previous, current in pairwise(indices.tolist()):
            flow = estimate_flow(self._history[previous], self._history[current], boxes, shifts)
            shifts = np.where(np.isnan(flow.people), shifts if previous else flow.background, flow.people)
            boxes = boxes + np.tile(shifts, 2)
        return replace(detections, boxes=boxes)
