"""The pipeline for a fixed rig: pose2d and lifting for each camera, then fusion."""

from collections.abc import Mapping, Sequence
from typing import override

from hierpose_ros.config import Settings
from hierpose_ros.fusion.smoother import smooth_tracks
from hierpose_ros.fusion.stage import FusionStage
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.pipeline.base import Pipeline, PipelineResult
from hierpose_ros.pipeline.fixed_camera import FixedCameraLifter
from hierpose_ros.pipeline.front_end import FrameValidator, FrontEnd
from hierpose_ros.pipeline.timing import StageTimer
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.records import Frame, People2D, People3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import StampValidator


class _CameraBranch:
    """One camera's stages, up to the input of fusion."""

    def __init__(
        self, settings: Settings, inference: PoseInference | None, mask: Array | None, timer: StageTimer
    ) -> None:
        self.front_end = FrontEnd(settings, inference, mask, timer, is_in_rig=True)
        self.transform_buffer = TransformBuffer()
        self.lifter = FixedCameraLifter(settings, self.transform_buffer, timer)
        self.validator = FrameValidator(settings, self.lifter.reset)


class MultiCameraPipeline(Pipeline):
    """Outputs the fused people at the stamp of each frame set's first frame.

    `time_offsets_ns` lists the cameras by name, in order, with the offset from each one's stamps to the rig's clock.
    `masks` is keyed by camera name too. `inference` may be None if the frames carry keypoints.
    """

    def __init__(
        self,
        settings: Settings,
        time_offsets_ns: Mapping[str, int],
        inference: PoseInference | None = None,
        masks: Mapping[str, Array] | None = None,
    ) -> None:
        super().__init__()
        masks = masks or {}
        self._is_stills = settings.input.stills
        self._time_offsets_ns = time_offsets_ns
        self._branches = {
            name: _CameraBranch(settings, inference, masks.get(name), self.timer) for name in time_offsets_ns
        }
        self._rig_stamp_validator = StampValidator(skip_outliers=True)
        self._fusion = FusionStage(settings, time_offsets_ns)

    @override
    def process_2d(self, frame: Frame) -> People2D | None:
        return self._branches[frame.camera.name].front_end.track_people(frame)

    @override
    def process_3d(self, frames: Sequence[Frame], people_2d: Sequence[People2D | None]) -> PipelineResult | None:
        views = []
        for frame, people in zip(frames, people_2d, strict=True):
            branch = self._branches[frame.camera.name]
            branch.transform_buffer.add_transforms(frame.transforms)
            if not branch.validator.accept_frame(frame) or people is None:
                continue
            if (view := branch.lifter.lift(people)) is not None:
                views.append(view)

        rig_stamp = frames[0].stamp + self._time_offsets_ns[frames[0].camera.name]
        if not self._rig_stamp_validator.accept_stamp(rig_stamp, lambda: None):
            return None
        with self.timer.measure("fusion"):
            if self._is_stills:
                self._fusion.reset()
            fused_people = self._fusion.fuse_views(rig_stamp, views)
        return None if fused_people is None else PipelineResult(fused_people)

    @override
    def smooth(self, results: list[PipelineResult]) -> list[People3D]:
        with self.timer.measure("fusion"):
            return smooth_tracks([result.people for result in results])

    @property
    @override
    def odometry_source(self) -> str:
        return "tf"
