"""Video output."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from hierpose_ros.utils.arrays import Array

_TIME_BASE_S = Fraction(1, 1000)
_MIN_FRAME_INTERVAL_MS = 1
_MAX_FRAME_INTERVAL_MS = 1000


class VideoWriter:
    """Writes H.264 that plays in a browser, at the variable frame rate of the stamps."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path), "w", options={"movflags": "faststart"})
        self._stream = self._container.add_stream("libx264", options={"preset": "veryfast", "crf": "22"})
        self._stream.codec_context.time_base = _TIME_BASE_S
        self._previous_stamp: int | None = None
        self._presentation_time_ms = 0

    def write(self, image: Array, stamp: int) -> None:
        """Append a BGR image. The first image sets the video's size."""
        if self._previous_stamp is None:
            # The codec requires even dimensions.
            codec = self._stream.codec_context
            codec.height, codec.width = (side - side % 2 for side in image.shape[:2])
        else:
            interval_ms = round(stamp / 1e6) - round(self._previous_stamp / 1e6)
            self._presentation_time_ms += int(np.clip(interval_ms, _MIN_FRAME_INTERVAL_MS, _MAX_FRAME_INTERVAL_MS))
        self._previous_stamp = stamp
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = self._presentation_time_ms
        frame.time_base = _TIME_BASE_S
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Flush the encoder and finalize the file."""
        if self._previous_stamp is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
