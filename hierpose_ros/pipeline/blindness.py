"""Decides whether a camera is blind, for `hierpose run`, the player and the nodes alike."""

from hierpose_ros.config import InputSettings
from hierpose_ros.records import Frame
from hierpose_ros.utils.blind_images import FreezeDetector


class BlindnessMonitor:
    """Checks one camera's frames. A blind frame is skipped, because it is no evidence that the scene is empty."""

    def __init__(self, settings: InputSettings) -> None:
        self._timeout_s = 0.0 if settings.stills else settings.frozen_timeout
        self._freeze_detector = FreezeDetector(self._timeout_s)

    def find_fault(self, frame: Frame) -> str:
        """Return why the next frame is unusable, as the end of a sentence about it, or an empty string."""
        if frame.image is None:
            return "is unreadable." if frame.is_blank else ""
        if frame.is_blank:
            return "has no contrast. Check the lens cap, the lighting and the exposure."
        if self._freeze_detector.is_frozen(frame.thumbnail, frame.stamp):
            return (
                f"is frozen: no pixel has changed for {self._timeout_s:g} s. Restart the camera driver. For a "
                "simulator, or a compressed stream of a static scene, set input.frozen_timeout to 0."
            )
        return ""
