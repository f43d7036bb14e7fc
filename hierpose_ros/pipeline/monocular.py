"""The pipeline for one camera, moving or static: pose2d, odometry, ground, lifting."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast, override

from hierpose_ros.config import Settings
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.ground.stage import GroundStage
from hierpose_ros.lifting.smoother import smooth_tracks
from hierpose_ros.lifting.stage import LiftingStage
from hierpose_ros.odometry.stage import MotionSource, OdometryStage
from hierpose_ros.pipeline.base import Pipeline, PipelineResult
from hierpose_ros.pipeline.front_end import FrameValidator, FrontEnd
from hierpose_ros.pipeline.world_alignment import merge_world_epochs, propagate_ground_backward
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.pose2d.tracklets import merge_tracklets
from hierpose_ros.records import CameraMotion, Feet, Frame, Ground, People2D, People3D
from hierpose_ros.utils.arrays import Array

log = logging.getLogger(__name__)


class MonocularPipeline(Pipeline):
    """Every frame set holds exactly one frame. `inference` may be None if the frames carry keypoints.

    Two values flow backward, both from the previous frame: the ground gives the odometry its metric scale, and
    people's feet update the ground.
    """

    def __init__(self, settings: Settings, inference: PoseInference | None = None, mask: Array | None = None) -> None:
        super().__init__()
        self._settings = settings
        self._front_end = FrontEnd(settings, inference, mask, self.timer)
        self._validator = FrameValidator(settings, self._reset_3d)
        self._transform_buffer = TransformBuffer()
        self._odometry = OdometryStage(settings, self._transform_buffer)
        self._ground_stage = GroundStage(settings.ground)
        self.lifting = LiftingStage(settings)
        self._ground: Ground | None = None
        self._feet: Feet | None = None

    @override
    def process_2d(self, frame: Frame) -> People2D | None:
        return self._front_end.track_people(frame)

    @override
    def process_3d(self, frames: Sequence[Frame], people_2d: Sequence[People2D | None]) -> PipelineResult | None:
        [frame] = frames
        [people] = people_2d
        self._transform_buffer.add_transforms(frame.transforms)
        if not self._validator.accept_frame(frame) or people is None:
            return None

        with self.timer.measure("odometry"):
            motion = self._odometry.estimate_motion(frame, people, self._ground)
        if motion is None:
            return None
        # A still has no previous frame, so a first pass supplies the feet and its tracks are discarded.
        for pass_index in range(2 if self._settings.input.stills else 1):
            if pass_index:
                self.lifting.reset()
            with self.timer.measure("ground"):
                self._ground = self._ground_stage.estimate_ground(motion, self._feet)
            with self.timer.measure("lifting"):
                lifting = self.lifting.lift_people(people, motion, self._ground)
            self._feet = lifting.feet
        return PipelineResult(lifting.people, lifting)

    @override
    def smooth(self, results: list[PipelineResult]) -> Iterator[People3D]:
        """Merge the 2D tracklets, lift them again under their merged ids in one world frame, and smooth each track."""
        with self.timer.measure("pose2d"):
            merged_people = merge_tracklets([result.people.views[0].people for result in results])
        with self.timer.measure("ground"):
            results = [result.compact() for result in results]
            motions = [cast(CameraMotion, result.motion) for result in results]
            if self._odometry.source is MotionSource.TF:  # A reset does not move a world frame that is on TF.
                motions = [replace(motion, world_epoch=motions[-1].world_epoch) for motion in motions]
            else:
                motions = merge_world_epochs(motions)
            grounds = propagate_ground_backward(motions, [cast(Ground, result.ground) for result in results])
        stage = LiftingStage(self._settings)
        outputs = smooth_tracks(map(stage.lift_people, merged_people, motions, grounds), stage)
        for _ in results:
            with self.timer.measure("lifting"):
                people = next(outputs)
            yield people

    @property
    @override
    def odometry_source(self) -> str:
        return self._odometry.source or ""

    def _reset_3d(self) -> None:
        if not self._settings.input.stills:
            log.warning("The stamps jumped or the camera model changed, so the tracks and the world frame restart.")
        for stage in (self._odometry, self._ground_stage, self.lifting):
            stage.reset()
        self._ground = None
        self._feet = None
