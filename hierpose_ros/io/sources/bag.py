"""One camera of a ROS 1 or ROS 2 bag, with its CameraInfo and the bag's TF."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.calibration.resolver import CameraIdentity
from hierpose_ros.io.sources.bag_camera_info import CameraInfoReader, find_camera_info_topic, find_stereo_transform
from hierpose_ros.io.sources.bag_storage import Bag, is_bag, open_bag
from hierpose_ros.io.sources.bag_topics import (
    get_image_frame_id,
    list_image_topics,
    read_static_transforms,
    select_image_topic,
)
from hierpose_ros.io.sources.packet_decoder import decode_packets
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import camera_from_msg, is_rectified_topic, remove_transport_suffix
from hierpose_ros.messages.common_messages import get_stamp, transforms_from_msg, transforms_from_odometry_msg
from hierpose_ros.messages.image_decoding import ImageDecoder, find_video_decoder, get_encoding
from hierpose_ros.messages.typestore import Message

logger = logging.getLogger(__name__)

_TF_READ_AHEAD_NS = 500_000_000  # The TF for an image's stamp may be recorded after the image.
_BIT_DEPTH_SAMPLE_COUNT = 150  # The 16-bit images that are read in advance, in case the first ones are dark.

type _EncodedFrames = Iterable[tuple[RawFrame, Message]]
"""Frames without their images, each with its image message."""


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    if not is_bag(path):
        return None
    name, _, requested_topic = options.camera_topic.rpartition("=")
    with open_bag(path) as bag:
        image_topic = select_image_topic(path, bag, requested_topic)
        odometry_topics = bag.get_topics(topics.ODOMETRY.type)
        if options.odometry_topic and options.odometry_topic not in odometry_topics:
            raise HierposeError(
                f"{path} has no Odometry on {options.odometry_topic}. "
                f"Its Odometry topics, for odometry.source: {', '.join(odometry_topics) or 'none'}."
            )
    if bag.is_truncated:
        message_count = sum(bag.message_counts.values())
        logger.warning("The bag %s is truncated. Reading its %d complete messages.", path, message_count)
    read_frames = partial(_read_frames, path, image_topic, options.odometry_topic)
    identity = CameraIdentity(name, remove_transport_suffix(image_topic), (path.stem,))
    return Recording("bag", read_frames, bag.message_counts[image_topic], identity, is_truncated=bag.is_truncated)


def _read_frames(path: Path, image_topic: str, odometry_topic: str) -> Iterator[RawFrame]:
    with open_bag(path) as bag:
        encoded_frames = _read_encoded_frames(bag, image_topic, odometry_topic)
        encoding = get_encoding(bag.read_first_message(image_topic))
        if decoder_name := find_video_decoder(encoding):
            yield from _decode_video(encoded_frames, decoder_name, image_topic)
            return
        decoder = ImageDecoder(image_topic)
        if "16" in encoding:
            for _, message in islice(bag.read_messages({image_topic}), _BIT_DEPTH_SAMPLE_COUNT):
                with suppress(HierposeError):
                    decoder.decode_image(message)
        for frame, message in encoded_frames:
            try:
                frame = replace(frame, image=decoder.decode_image(message))
            except HierposeError as error:
                logger.warning("Skipping image %d of %s. %s", frame.index, image_topic, error)
            yield frame


def _read_encoded_frames(bag: Bag, image_topic: str, odometry_topic: str) -> _EncodedFrames:
    info_topic = find_camera_info_topic(bag, image_topic, list_image_topics(bag))
    camera_infos = CameraInfoReader(bag, info_topic)
    is_rectified = is_rectified_topic(image_topic)
    transforms = read_static_transforms(bag)
    first_frame_id = get_image_frame_id(image_topic, bag.read_first_message(image_topic))
    if stereo_transform := find_stereo_transform(bag, image_topic, info_topic, first_frame_id):
        transforms.append(stereo_transform)
    tf_messages = bag.read_messages({topics.TF.name, odometry_topic})
    tf_log_time_ns = 0

    for index, (log_time_ns, message) in enumerate(bag.read_messages({image_topic})):
        stamp = _get_image_stamp(message) or log_time_ns  # Some drivers leave the stamp zero.
        camera_info = camera_infos.advance_to(log_time_ns, stamp)
        while tf_log_time_ns <= log_time_ns + _TF_READ_AHEAD_NS and (entry := next(tf_messages, None)):
            tf_log_time_ns, tf_message = entry
            transforms += _parse_dynamic_transforms(tf_message)
        camera = camera_from_msg(camera_info, is_rectified=is_rectified) if camera_info else None
        frame_id = stereo_transform.child if stereo_transform else get_image_frame_id(image_topic, message)
        yield RawFrame(index, stamp=stamp, camera=camera, frame_id=frame_id, transforms=tuple(transforms)), message
        transforms = []


def _decode_video(encoded_frames: _EncodedFrames, decoder_name: str, image_topic: str) -> Iterator[RawFrame]:
    codec = av.CodecContext.create(decoder_name, "r")
    assert isinstance(codec, av.VideoCodecContext)
    packets = ((av.Packet(message.data.tobytes()), frame.stamp or 0, frame) for frame, message in encoded_frames)
    reformatter = VideoReformatter()
    has_warned = False
    for index, (frame, video_frame) in enumerate(decode_packets(codec, packets)):
        image = None
        if video_frame is not None and not video_frame.is_corrupt:
            image = np.ascontiguousarray(reformatter.reformat(video_frame, format="bgr24").to_ndarray())
        elif not has_warned:
            logger.warning("Skipping the packets of %s that are damaged or precede a keyframe.", image_topic)
            has_warned = True
        yield replace(frame, index=index, image=image)


def _get_image_stamp(message: Message) -> int:
    if hasattr(message, "header"):
        return get_stamp(message)
    return int(message.timestamp.sec) * 1_000_000_000 + int(message.timestamp.nanosec)


def _parse_dynamic_transforms(message: Message) -> list[StampedTransform]:
    is_odometry = hasattr(message, "pose")
    return transforms_from_odometry_msg(message) if is_odometry else transforms_from_msg(message, is_static=False)
