"""The per-camera input side of both pipelines: frame validation and the pose2d stage."""

import logging
from collections.abc import Callable

from hierpose_ros.config import Settings
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.pipeline.blindness import BlindnessMonitor
from hierpose_ros.pipeline.timing import StageTimer
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.pose2d.stage import CROWD_WARNING, Pose2DStage
from hierpose_ros.records import Frame, People2D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import StampValidator

log = logging.getLogger(__name__)


class FrameValidator:
    """Rejects one camera's blind and out-of-order frames.

    Calls `reset` before a frame that does not continue the previous one: after a jump in time, after a change of the
    camera model, and before every frame if `input.stills` is set. With `logs_faults`, warns once of each cause
    of blindness.
    """

    def __init__(self, settings: Settings, reset: Callable[[], None], *, logs_faults: bool = False) -> None:
        self._is_stills = settings.input.stills
        self._reset = reset
        self._stamp_validator = StampValidator(skip_outliers=True)
        self._blindness_monitor = BlindnessMonitor(settings.input)
        self._logs_faults = logs_faults
        self._logged_faults: set[str] = set()

    def accept_frame(self, frame: Frame) -> bool:
        """Return whether `frame` is to be processed."""
        if self._is_stills:
            self._reset()
        fault = self._blindness_monitor.find_fault(frame)
        if fault and self._logs_faults and fault not in self._logged_faults:
            log.warning("Frames of '%s' are skipped, because the image %s", frame.camera.name, fault)
            self._logged_faults.add(fault)
        if fault:
            self._stamp_validator.allow_gap()
        return not fault and self._stamp_validator.accept_stamp(frame.stamp, self._reset, frame.camera)


class FrontEnd:
    """Detects and tracks people in one camera's frames. `inference` may be None if the frames carry keypoints."""

    def __init__(
        self,
        settings: Settings,
        inference: PoseInference | None,
        mask: Array | None,
        timer: StageTimer,
        *,
        is_in_rig: bool = False,
    ) -> None:
        self._transform_buffer = TransformBuffer()  # Its own, because the 3D stages may run in another thread.
        self._pose2d = Pose2DStage(settings, inference, self._transform_buffer, mask, is_synchronized=is_in_rig)
        self._validator = FrameValidator(settings, self._pose2d.reset, logs_faults=True)
        self._timer = timer
        self._has_warned_of_crowd = False

    def track_people(self, frame: Frame) -> People2D | None:
        """Return the 2D tracks in `frame`, or None if it is blind or out of order."""
        self._transform_buffer.add_transforms(frame.transforms)
        if not self._validator.accept_frame(frame):
            return None
        with self._timer.measure("pose2d"):
            people = self._pose2d.track_people(frame)
        if self._pose2d.omitted_count and not self._has_warned_of_crowd:
            log.warning(CROWD_WARNING)
            self._has_warned_of_crowd = True
        return people
