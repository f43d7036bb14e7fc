"""A video file. Frames keep their presentation times, also at a variable rate, and the display matrix is applied."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.resolver import CameraIdentity
from hierpose_ros.io.sources.packet_decoder import decode_packets
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_nanoseconds, to_seconds

logger = logging.getLogger(__name__)

_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
_FORMATS_WITH_DURATION = {"mp4", "matroska", "avi"}  # FFmpeg estimates the others' duration from the file itself.
_MAX_FRAME_INTERVALS = 4.5  # A longer time without a frame, in mean intervals, means that frames are missing.
_DEFAULT_FPS = 25.0


def open_recording(path: Path, _options: ReaderOptions) -> Recording | None:
    if path.is_dir():
        return None
    try:
        with av.open(str(path)) as container:
            stream = container.streams.video[0]
            if container.format.name == "tty":  # FFmpeg renders any text file as a video.
                return None
            frame_count = stream.frames or round((container.duration or 0) / av.time_base * _get_fps(stream))
    except (av.FFmpegError, IndexError) as error:
        if path.suffix.lower() not in _VIDEO_SUFFIXES:
            return None
        reason = error.strerror if isinstance(error, av.FFmpegError) else "it has no video stream"
        raise HierposeError(
            f"{path} cannot be opened as a video: {reason}. Copy it again if it is truncated or damaged."
        ) from None
    identity = CameraIdentity(path_names=(path.stem, path.parent.name))
    return Recording("video", partial(_read_frames, path), max(frame_count, 1), identity)


def _get_fps(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or _DEFAULT_FPS)


def _read_frames(path: Path) -> Iterator[RawFrame]:
    """Yield every frame, an undecodable one without its image. Raise HierposeError at the end of a truncated file."""
    with av.open(str(path)) as container:
        demuxer = _Demuxer(container)
        if demuxer.stream.codec_context is None:
            raise HierposeError(f"{path} has a video codec that FFmpeg cannot decode. Transcode it to H.264.")
        max_interval_ns = to_nanoseconds(_MAX_FRAME_INTERVALS / _get_fps(demuxer.stream))
        previous_stamp = None
        converter = _DisplayConverter()
        first_damaged_index = None
        is_interlaced = False
        index = 0
        for raw_frame, frame in decode_packets(demuxer.stream.codec_context, demuxer.read_packets()):
            if frame is None and is_interlaced:
                continue  # The second field of a frame may be a packet of its own.
            stamp = raw_frame.stamp
            if stamp is not None and previous_stamp is not None and stamp - previous_stamp > max_interval_ns:
                logger.warning("%s has no frames from %.2f to %.2f s.", path, *map(to_seconds, (previous_stamp, stamp)))
            previous_stamp = stamp
            if frame is None or frame.is_corrupt:
                first_damaged_index = index if first_damaged_index is None else first_damaged_index
            else:
                _warn_of_damage(path, first_damaged_index, index)
                first_damaged_index = None
                is_interlaced = bool(frame.interlaced_frame)
            yield RawFrame(index, None if frame is None else converter.convert_frame(frame), stamp=stamp)
            index += 1
        _warn_of_damage(path, first_damaged_index, index)
        if missing_s := demuxer.get_missing_duration_s():
            raise HierposeError(
                f"{path} is truncated or damaged: it ends after {index} frames, {missing_s:.2f} s before the duration "
                f"in its header. Copy it again, or pass --frames {index} to use that part."
            )


def _warn_of_damage(path: Path, first_index: int | None, end_index: int) -> None:
    if first_index is not None:
        logger.warning(
            "%s is damaged in frames %d to %d. Undecodable ones are skipped; artifacts may last until a keyframe.",
            path,
            first_index,
            end_index - 1,
        )


class _Demuxer:
    """Reads the packets of the first video stream, and tracks how much of the container's duration they cover."""

    def __init__(self, container: InputContainer) -> None:
        self.stream = container.streams.video[0]
        self._container = container
        self._packet_count = 0
        self._end_time_s = 0.0
        """Over all streams, because the container's duration is that of its longest stream."""

    def read_packets(self) -> Iterator[tuple[av.Packet, int, RawFrame | None]]:
        """Yield the input of `decode_packets`, up to the end of the file or a demuxing error."""
        with suppress(av.FFmpegError):
            for packet in self._container.demux():
                time = packet.dts if packet.pts is None else packet.pts
                if time is not None and packet.time_base:
                    self._end_time_s = max(self._end_time_s, float((time + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index != self.stream.index or not packet.size:
                    continue
                stamp = None
                # An elementary stream without a container has no presentation times.
                if time is not None and self.stream.start_time is not None and packet.time_base:
                    stamp = round((time - self.stream.start_time) * packet.time_base * 1_000_000_000)
                # An edit list discards the packets before a cut, which later frames still refer to.
                raw_frame = None if packet.is_discard else RawFrame(self._packet_count, stamp=stamp)
                self._packet_count += 1
                yield packet, self._packet_count if stamp is None else stamp, raw_frame

    def get_missing_duration_s(self) -> float:
        """Return by how much the packets that were read fall short of the header's duration, or 0 if they do not."""
        format_names = set(self._container.format.name.split(","))
        if not format_names & _FORMATS_WITH_DURATION or 0 < self.stream.frames <= self._packet_count:
            return 0.0
        interval_s = 1 / _get_fps(self.stream)
        duration_s = (self._container.duration or 0) / av.time_base
        if "avi" in format_names:  # FFmpeg scales the duration of a truncated AVI to the file's size.
            duration_s = self.stream.frames * interval_s
        missing_s = duration_s - self._end_time_s
        return missing_s if missing_s > 1.5 * interval_s else 0.0


class _DisplayConverter:
    """Converts a stream's frames to BGR, and applies the quarter turns and flips of its display matrix."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._matrix: Array | None = None
        """(2, 2). By FFmpeg's convention, the displayed (x, y) is the stored (x, y) @ matrix."""

    def convert_frame(self, frame: av.VideoFrame) -> Array:
        if self._matrix is None:
            # Only once: `side_data` forms a reference cycle, which keeps the frame's pixels in memory.
            data = frame.side_data.get("DISPLAYMATRIX")
            self._matrix = np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
        image: Array = self._reformatter.reformat(frame, format="bgr24").to_ndarray()
        matrix = self._matrix
        if abs(matrix[0, 1]) > abs(matrix[0, 0]):
            image = cv2.transpose(image)
            matrix = matrix[::-1]
        if matrix[0, 0] < 0:
            image = cv2.flip(image, 1)
        if matrix[1, 1] < 0:
            image = cv2.flip(image, 0)
        return np.ascontiguousarray(image)
