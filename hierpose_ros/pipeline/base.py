"""The interface and the result type that the monocular and multi-camera pipelines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hierpose_ros.lifting.stage import LiftingResult
from hierpose_ros.pipeline.timing import StageTimer
from hierpose_ros.records import CameraMotion, Frame, Ground, People2D, People3D

type FrameSet = list[Frame]
"""One frame of the first camera, followed by the frames that the other cameras captured since its previous one."""


@dataclass(frozen=True)
class PipelineResult:
    """The output for one frame set."""

    people: People3D
    lifting: LiftingResult | None = None
    """The lifting stage's intermediate values. None where `people` comes from fusion, and after `compact`."""
    motion: CameraMotion | None = None
    ground: Ground | None = None
    """These two are set by `compact`."""

    def compact(self) -> "PipelineResult":
        """Return only what `Pipeline.smooth` needs. For one camera that is the lifting stage's input."""
        if self.lifting is None:
            return self
        return PipelineResult(replace(self.people, people=()), None, self.lifting.motion, self.lifting.ground)


class Pipeline(ABC):
    """Turns frame sets into tracked 3D skeletons.

    `process_2d` and `process_3d` share no state, so the first may run ahead of the second in another thread. Both must
    be called for every frame, in capture order.
    """

    def __init__(self) -> None:
        self.timer = StageTimer()

    def process(self, frames: Sequence[Frame]) -> PipelineResult | None:
        """Run every stage on one frame set. Return None if it is blank, out of order, or has no camera pose on TF."""
        return self.process_3d(frames, [self.process_2d(frame) for frame in frames])

    @abstractmethod
    def process_2d(self, frame: Frame) -> People2D | None:
        """Run pose2d on one frame. Return None if the frame is blank or out of order."""

    @abstractmethod
    def process_3d(self, frames: Sequence[Frame], people_2d: Sequence[People2D | None]) -> PipelineResult | None:
        """Run the stages after pose2d. `people_2d` holds the output of `process_2d` for each of `frames`."""

    @abstractmethod
    def smooth(self, results: list[PipelineResult]) -> Iterable[People3D]:
        """Re-estimate the people in each of `results` from past and future frames. The output may be lazy."""

    @property
    @abstractmethod
    def odometry_source(self) -> str:
        """The source of the latest camera pose: 'tf', 'visual' or 'static'. Empty before the first pose."""
