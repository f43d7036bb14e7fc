"""Decodes Image and CompressedImage messages to 8-bit BGR, and tells depth streams from cameras."""

import logging
import re
from dataclasses import replace

import cv2
import numpy as np
from rosbags.image import ImageError, image_to_cvimage
from rosbags.image.image import convert_color, to_cvtype

from hierpose_ros.errors import HierposeError
from hierpose_ros.messages.typestore import Message
from hierpose_ros.utils.arrays import Array

logger = logging.getLogger(__name__)

_GENERIC_ENCODINGS = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc1": "mono16", "16uc3": "bgr16"}
_PLANAR_YUV_CONVERSIONS = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
_DEPTH_WORDS = {"depth", "disparity", "range", "stereo"}  # DepthAI publishes depth as stereo/image_raw.
_INTENSITY_WORDS = {"ir", "infra", "infrared", "mono", "thermal", "color", "rgb", "left", "right"}
# By FFmpeg's decoder. A message may name the codec, or an encoder such as libx264 or hevc_nvenc.
_CODEC_PATTERNS = {"h264": r"[hx]\.?264", "hevc": r"[hx]\.?265|hevc", "libdav1d": "av1", "vp9": "vp9"}


class BitDepthReducer:
    """Reduces one stream's 16-bit images to 8 bits. Many sensors fill only the lower 10, 12 or 14 bits.

    The sensor's bit depth is estimated from the largest value so far, so a dark frame stays dark.
    """

    def __init__(self) -> None:
        self._bit_depth = 8

    def reduce_image(self, image: Array) -> Array:
        if image.dtype == np.uint8:
            return image
        bit_length = int(image.max()).bit_length()
        self._bit_depth = max(self._bit_depth, bit_length + bit_length % 2)
        return (image >> (self._bit_depth - 8)).astype(np.uint8)


class ImageDecoder:
    """Decodes the messages of one topic."""

    def __init__(self, topic: str = "") -> None:
        self._topic = topic
        self._reducer = BitDepthReducer()
        self._has_warned_of_depth = False

    def decode_image(self, message: Message) -> Array:
        """Return (height, width, 3) BGR bytes. Raise HierposeError for a depth image or an undecodable one."""
        encoding = get_encoding(message)
        if is_depth_stream(self._topic, encoding):
            raise HierposeError(
                f"{self._topic} is a depth image ('{encoding}'). Use the camera's color or grayscale topic."
            )
        if find_video_decoder(encoding):
            raise HierposeError(
                f"{self._topic} has '{encoding}' video packets, which are decoded only from a bag. "
                "Republish it as raw images."
            )
        if encoding.startswith("16UC1") and not self._has_warned_of_depth:
            logger.warning("%s is read as grayscale, but its encoding, 16UC1, usually means depth.", self._topic)
            self._has_warned_of_depth = True
        try:
            image, color_space = _decompress_image(message) if hasattr(message, "format") else _unpack_image(message)
            image = convert_color(self._reducer.reduce_image(image), re.sub("16$", "8", color_space), "bgr8")
        except (ImageError, ValueError, TypeError, cv2.error) as error:
            raise HierposeError(
                f"A '{encoding}' image of {len(message.data)} bytes cannot be decoded: {error}."
            ) from None
        return np.ascontiguousarray(image)


def get_encoding(message: Message) -> str:
    """Return the `format` of a compressed message, or the `encoding` of any other."""
    return message.format if hasattr(message, "format") else message.encoding


def is_depth_stream(name: str, encoding: str) -> bool:
    """Return whether the topic or directory `name`, with images of `encoding`, holds depth.

    16-bit grayscale is ambiguous. The innermost part of `name` that says what the images are decides.
    """
    if "compressedDepth" in encoding or encoding.startswith(("32F", "64F", "16S")):
        return True
    if encoding.startswith(("16UC1", "mono16")):
        for part in reversed(name.lower().split("/")):
            words = set(re.findall("[a-z]+", part))
            if words & (_DEPTH_WORDS | _INTENSITY_WORDS):
                return bool(words & _DEPTH_WORDS)
    return False


def find_video_decoder(encoding: str) -> str | None:
    """Return FFmpeg's decoder for the packets that `encoding` describes, or None for still images."""
    return next((name for name, pattern in _CODEC_PATTERNS.items() if re.search(pattern, encoding.lower())), None)


def _decompress_image(message: Message) -> tuple[Array, str]:
    """Return the pixels, of 8 or 16 bits, and their encoding."""
    encoding = message.format.partition(";")[0]
    is_bayer = encoding.startswith("bayer_") and "bgr" not in message.format.partition(";")[2]
    image = cv2.imdecode(message.data, cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_GRAYSCALE if is_bayer else cv2.IMREAD_COLOR))
    if image is None:
        raise ValueError("the data are corrupt")
    return image, encoding if is_bayer else "bgr8"


def _unpack_image(message: Message) -> tuple[Array, str]:
    """Return the pixels, of 8 or 16 bits, and their encoding."""
    encoding = message.encoding.lower()  # RealSense recordings have YUYV.
    encoding = _GENERIC_ENCODINGS.get(encoding, encoding)
    bit_depth, _, _, channel_count = to_cvtype(encoding)
    # rosbags-image supports neither row padding nor the chroma rows of planar YUV.
    rows = message.data.reshape(-1, message.step)[:, : message.width * channel_count * bit_depth // 8]
    if encoding in _PLANAR_YUV_CONVERSIONS:
        return cv2.cvtColor(rows, _PLANAR_YUV_CONVERSIONS[encoding]), "bgr8"
    return image_to_cvimage(replace(message, encoding=encoding, data=np.ascontiguousarray(rows))), encoding
