"""Runs a frame source through the pipeline that suits it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from hierpose_ros.config import Settings
from hierpose_ros.pipeline.base import FrameSet, Pipeline, PipelineResult
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.pipeline.multi_camera import MultiCameraPipeline
from hierpose_ros.pipeline.warm_up import warm_up_fusion, warm_up_lifting, warm_up_odometry
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.records import Frame, People3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.threads import prefetch_map

type ProgressTracker = Callable[[Iterable[FrameSet]], Iterable[FrameSet]]
"""Yields the frame sets that it is given and reports progress, as a progress bar does."""


class CameraStream(Protocol):
    """One camera of a `FrameSource`."""

    @property
    def first_frame(self) -> Frame: ...


class FrameSource(Protocol):
    """The frames of one camera or of a fixed rig. Every iteration starts from the first frame set."""

    @property
    def sources(self) -> Sequence[CameraStream]: ...

    @property
    def time_offsets_ns(self) -> Mapping[str, int]:
        """The offset from each camera's stamps to the rig's clock, by camera name, in the order of `sources`."""

    @property
    def masks(self) -> Mapping[str, Array]:
        """The image masks of the cameras that have one, by camera name."""

    def __iter__(self) -> Iterator[FrameSet]: ...


class Session[SourceT: FrameSource]:
    """One run over `source`. The constructor loads the networks and compiles the kernels, so that no frame waits."""

    def __init__(self, source: SourceT, settings: Settings) -> None:
        self.source = source
        self._settings = settings
        first_frames = [stream.first_frame for stream in source.sources]
        self._inference = _load_networks(settings, first_frames)
        self._pipeline: Pipeline
        warm_up_lifting(settings)
        if len(first_frames) > 1:
            warm_up_fusion(settings)
            self._pipeline = MultiCameraPipeline(settings, source.time_offsets_ns, self._inference, source.masks)
        else:
            if self._inference:
                warm_up_odometry()
            mask = source.masks.get(first_frames[0].camera.name)
            self._pipeline = MonocularPipeline(settings, self._inference, mask)

    def iterate_results(
        self, *, smooth: bool = False, keep_images: bool = False, track_progress: ProgressTracker = iter
    ) -> Iterator[tuple[FrameSet, People3D | None]]:
        """Yield each frame set with its people, or with None if the pipeline rejected it.

        With `smooth`, the whole source is processed before the first yield and the frames are yielded without their
        images, unless `keep_images` is set, in which case the source is read a second time. Stills are never smoothed.
        """
        outputs = self._process_frame_sets(track_progress(self.source))
        if not smooth or self._settings.input.stills:
            yield from ((frames, None if result is None else result.people) for frames, result in outputs)
            return

        frame_sets: list[FrameSet] = []
        has_result: list[bool] = []
        results: list[PipelineResult] = []
        for frames, result in outputs:
            frame_sets.append([replace(frame, image=None) for frame in frames])
            has_result.append(result is not None)
            if result is not None:
                results.append(result.compact())
        smoothed_people = iter(self._pipeline.smooth(results))
        output_frame_sets = track_progress(self.source) if keep_images else frame_sets
        for frames, is_accepted in zip(output_frame_sets, has_result, strict=True):
            yield frames, next(smoothed_people) if is_accepted else None

    def get_configuration(self) -> dict[str, Any]:
        """Return the `models`, `device` and `settings` entries of summary.json."""
        return {
            "models": self._inference.names if self._inference else {},
            "device": self._settings.pose2d.device,
            "settings": self._settings.model_dump(),
        }

    def get_statistics(self, frame_count: int) -> dict[str, Any]:
        """Return the `odometry` and `stage_ms` entries of summary.json, averaging over `frame_count` frames."""
        totals_s = self._pipeline.timer.totals_s
        stage_ms = {name: round(1000 * total_s / max(frame_count, 1), 3) for name, total_s in totals_s.items()}
        return {"odometry": self._pipeline.odometry_source, "stage_ms": stage_ms}

    def _process_frame_sets(self, frame_sets: Iterable[FrameSet]) -> Iterator[tuple[FrameSet, PipelineResult | None]]:
        """Yield each frame set with its causal result. The networks, if any, run ahead in a worker thread."""
        if self._inference is None:
            for frames in frame_sets:
                yield frames, self._pipeline.process(frames)
        else:
            for frames, people_2d in prefetch_map(self._pipeline.process_2d, frame_sets):
                yield frames, self._pipeline.process_3d(frames, people_2d)


def _load_networks(settings: Settings, first_frames: Sequence[Frame]) -> PoseInference | None:
    """Load the networks and compile them for each camera's image size. Return None if no camera has images."""
    images = [frame.image for frame in first_frames if frame.image is not None]
    if not images:
        return None
    inference = PoseInference(settings.pose2d)
    for image in images:
        inference.warm_up(image)
    return inference
