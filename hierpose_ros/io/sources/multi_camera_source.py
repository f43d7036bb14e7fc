"""The inputs of one run: a single camera, or the cameras of a fixed rig merged by time."""

import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hierpose_ros.config import MAX_CAMERAS, Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.calibration.resolver import CalibrationResolver
from hierpose_ros.io.calibration.rig_layout import find_rig_paths
from hierpose_ros.io.masks import read_masks
from hierpose_ros.io.sources.bag_recovery import list_storage_files
from hierpose_ros.io.sources.bag_storage import is_bag
from hierpose_ros.io.sources.bag_topics import find_camera_topics
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.sources.frame_files import find_camera_patterns, get_pattern_name
from hierpose_ros.messages.topics import check_camera_names
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import MAX_TRIGGER_SKEW_NS, to_seconds

logger = logging.getLogger(__name__)

_MAX_FRAME_AGE_NS = 1_000_000_000  # An older frame of a secondary camera is dropped before inference.
_MIN_TIME_JUMP_NS = 1_000_000_000  # A larger backward step starts a new epoch.
_MAX_END_DIFFERENCE_FRAMES = 2  # Between the recordings of a rig, in frames of the slower camera.


class MultiCameraSource:
    """An iterable of frame sets: a frame of the first camera, then the other cameras' frames since the previous set."""

    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self.paths = list(paths)
        resolver = CalibrationResolver(settings.input)
        inputs = _find_camera_inputs(self.paths, settings.input.topic, resolver)
        if len(inputs) > MAX_CAMERAS:
            raise HierposeError(f"The inputs have {len(inputs)} cameras. Pass at most {MAX_CAMERAS}.")
        self.is_rig = len(inputs) > 1
        self.sources = [CameraSource(path, settings, topic, is_rig=self.is_rig) for path, topic in inputs]
        self.camera_names = [source.first_frame.camera.name for source in self.sources]
        if duplicate := next((name for name in self.camera_names if self.camera_names.count(name) > 1), None):
            raise HierposeError(f"Two inputs resolve to the camera '{duplicate}'. Name each after its own camera.")
        check_camera_names(self.camera_names)
        if self.is_rig and not settings.input.stills:
            _align_frame_numbers(self.sources)
        self.time_offsets_ns = resolver.get_time_offsets_ns(self.camera_names)
        self.masks = read_masks(settings.pose2d.masks, self.camera_names)
        self.frame_count = self.sources[0].frame_count
        self.has_images = any(source.first_frame.image is not None for source in self.sources)
        self.is_truncated = any(source.is_truncated for source in self.sources)
        self._settings = settings

    def list_input_files(self) -> list[Path]:
        """Return the paths that the cameras are read from, with the storage files of bags, and the calibration."""
        paths = [source.path.expanduser() for source in self.sources]
        storage_files = [file for path in paths for file in list_storage_files(path)]
        return [*paths, *storage_files, Path(self._settings.input.calibration).expanduser()]

    def log_sources(self) -> None:
        for name, source in zip(self.camera_names, self.sources, strict=True):
            suffix = f", as {name}" if self.is_rig else ""
            logger.info("%s: %s, %d frames%s.", source.path, source.format_name, source.frame_count, suffix)

    def __iter__(self) -> Iterator[list[Frame]]:
        primary, *secondaries = (
            _attach_rig_times(source, self.time_offsets_ns[name])
            for name, source in zip(self.camera_names, self.sources, strict=True)
        )
        streams = [_SecondaryStream(timed_frames) for timed_frames in secondaries]
        frame_count = 0
        for time, primary_frame in islice(primary, self._settings.input.frames):
            yield [primary_frame, *(frame for stream in streams for frame in stream.read_until(time))]
            frame_count += 1
        for name, stream in zip(self.camera_names[1:], streams, strict=True):
            self._check_coverage(name, stream, is_primary_complete=frame_count != self._settings.input.frames)

    def _check_coverage(self, name: str, stream: "_SecondaryStream", *, is_primary_complete: bool) -> None:
        """Warn if the recording of the camera `name` ended long before or after that of the first."""
        primary_name = self.camera_names[0]
        if not stream.has_matched:
            logger.warning(
                "No frame of %s overlaps %s in time. Synchronize their clocks, or pass --fps.", name, primary_name
            )
        elif shortfall_s := stream.get_shortfall_s():
            logger.warning(
                "The recording of %s ends %.2f s before that of %s. The rest of the results lack that camera.",
                name,
                shortfall_s,
                primary_name,
            )
        elif is_primary_complete and stream.has_surplus():
            logger.warning(
                "The recording of %s ends before that of %s, and the results end with the first camera. "
                "Pass the longest recording first.",
                primary_name,
                name,
            )


def parse_source_paths(source: str | Sequence[str]) -> list[Path]:
    """Convert the setting `input.source` to paths. Commas separate them, unless the whole string is a path."""
    if isinstance(source, str):
        source = [source] if Path(source).expanduser().exists() else source.split(",")
    return [Path(path) for path in source if path]


def get_assigned_camera_name(settings: Settings) -> str:
    """Return `CameraIdentity.name` for a per-camera node, or an empty string.

    It is `graph.camera` in a rig. Behind a player it is the name of the played camera, which CameraInfo cannot carry.
    """
    is_named_by_player = settings.input.source and (settings.input.calibration or settings.input.topic)
    if settings.graph.camera or not is_named_by_player:
        return settings.graph.camera
    return MultiCameraSource(parse_source_paths(settings.input.source), settings).camera_names[0]


class _RigTime(NamedTuple):
    """A time that stays ordered across backward jumps, such as those of a looped bag."""

    epoch: int
    """The number of backward jumps so far."""
    stamp: int
    """In the first camera's clock."""


def _attach_rig_times(frames: Iterable[Frame], time_offset_ns: int) -> Iterator[tuple[_RigTime, Frame]]:
    time = _RigTime(0, -sys.maxsize)
    for frame in frames:
        stamp = frame.stamp + time_offset_ns
        time = _RigTime(time.epoch + (time.stamp - stamp > _MIN_TIME_JUMP_NS), stamp)
        yield time, frame


class _SecondaryStream:
    """The frames of a camera other than the first, with a lookahead of one frame."""

    def __init__(self, timed_frames: Iterator[tuple[_RigTime, Frame]]) -> None:
        self._timed_frames = timed_frames
        self._lookahead: tuple[_RigTime, Frame] | None = None
        self._pending_transforms: tuple[StampedTransform, ...] = ()
        self._read_times: deque[_RigTime] = deque(maxlen=2)
        self._requested_times: deque[_RigTime] = deque(maxlen=2)
        self.has_matched = False

    def read_until(self, time: _RigTime) -> Iterator[Frame]:
        """Yield the frames up to `time`. A frame older than _MAX_FRAME_AGE_NS only passes its TF on to the next."""
        self._requested_times.append(time)
        start_time = _RigTime(time.epoch, time.stamp - _MAX_FRAME_AGE_NS)
        end_time = _RigTime(time.epoch, time.stamp + MAX_TRIGGER_SKEW_NS)
        while timed_frame := self._lookahead or next(self._timed_frames, None):
            frame_time, frame = timed_frame
            if frame_time >= end_time:
                self._lookahead = timed_frame
                return
            self._lookahead = None
            self._read_times.append(frame_time)
            self._pending_transforms += frame.transforms
            if frame_time > start_time:
                yield replace(frame, transforms=self._pending_transforms)
                self._pending_transforms = ()
                self.has_matched = True

    def get_shortfall_s(self) -> float:
        """Return how long before the last requested time the frames ended, or 0 if that is within tolerance."""
        shortfall_ns = self._requested_times[-1].stamp - self._read_times[-1].stamp
        return to_seconds(shortfall_ns) if self._lookahead is None and shortfall_ns > self._get_tolerance_ns() else 0.0

    def has_surplus(self) -> bool:
        """Return whether the frames continue after the last requested time, beyond tolerance. Consumes them."""
        last_time = self._requested_times[-1]
        limit = _RigTime(last_time.epoch, last_time.stamp + self._get_tolerance_ns())
        with suppress(HierposeError):  # Damage after the end does not affect the results.
            return any(time > limit for time, _ in self._timed_frames)
        return False

    def _get_tolerance_ns(self) -> int:
        interval_ns = max(times[-1].stamp - times[0].stamp for times in (self._read_times, self._requested_times))
        return _MAX_END_DIFFERENCE_FRAMES * interval_ns + MAX_TRIGGER_SKEW_NS


def _align_frame_numbers(sources: Sequence[CameraSource]) -> None:
    """Give equal stamps to the files that have equal numbers or times, where the stamps come from a frame rate."""
    time_ranges_s = [time_range for source in sources if (time_range := source.get_named_time_range_s())]
    if len(time_ranges_s) < len(sources):
        return
    starts_s, ends_s = zip(*time_ranges_s, strict=True)
    if any(start_s > ends_s[0] or end_s < starts_s[0] for start_s, end_s in time_ranges_s):
        logger.warning(
            "The frame numbers of %s do not overlap, so the first files are assumed to be simultaneous.",
            " and ".join(str(source.path) for source in sources),
        )
        return
    for source, start_s in zip(sources, starts_s, strict=True):
        source.set_start_time(start_s - min(starts_s))


def _find_camera_inputs(paths: list[Path], topic_setting: str, resolver: CalibrationResolver) -> list[tuple[Path, str]]:
    """Return (path, NAME=TOPIC) for each camera. The topic is empty unless it selects a camera in a bag."""
    topics = [topic.strip() for topic in topic_setting.split(",") if topic.strip()]
    if len(paths) > 1:
        if not (topics and any(is_bag(path.expanduser()) for path in paths)):
            return [(path, "") for path in paths]
        if len(topics) != len(paths):
            raise HierposeError(
                f"There are {len(paths)} inputs and {len(topics)} --topic options. Pass one per input, or none."
            )
        return list(zip(paths, topics, strict=True))
    path = paths[0].expanduser().absolute()
    if is_bag(path):
        return [(paths[0], topic) for topic in topics or find_camera_topics(path, resolver) or [""]]
    return [(child, "") for child in find_rig_paths(path, resolver) or _find_rig_patterns(path, resolver) or paths]


def _find_rig_patterns(path: Path, resolver: CalibrationResolver) -> list[Path]:
    """Return the series of files in one directory that are named after calibrated cameras, if there are several."""
    if len(resolver.camera_names) < 2:
        return []
    patterns = {
        resolver.match_camera_name([get_pattern_name(pattern)]): pattern for pattern in find_camera_patterns(path)
    }
    rig_patterns = [patterns[name] for name in resolver.camera_names if name in patterns]
    return rig_patterns if len(rig_patterns) > 1 else []
