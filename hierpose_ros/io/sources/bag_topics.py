"""Selects the camera topics of a bag."""

import re
from pathlib import Path

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import FIXED_FRAMES, StampedTransform, TransformBuffer
from hierpose_ros.io.calibration.resolver import CalibrationResolver
from hierpose_ros.io.sources.bag_storage import Bag, open_bag
from hierpose_ros.io.sources.bag_types import VIDEO_PACKET_TYPES
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import IMAGE_TYPES, get_camera_info_topic, remove_transport_suffix
from hierpose_ros.messages.common_messages import get_frame_id, transforms_from_msg
from hierpose_ros.messages.image_decoding import get_encoding, is_depth_stream
from hierpose_ros.messages.typestore import Message

_REALSENSE_TOPIC = re.compile(r"/device_\d+/sensor_\d+/(\w+)_\d+/image/data")


def list_image_topics(bag: Bag) -> list[str]:
    """Return the topics that have images or video packets, depth included."""
    return [topic for topic in bag.get_topics(*IMAGE_TYPES, *VIDEO_PACKET_TYPES) if bag.message_counts[topic]]


def select_image_topic(path: Path, bag: Bag, requested_topic: str) -> str:
    """Return the topic that `requested_topic` names or, if it is empty, the bag's only camera."""
    image_topics = list_image_topics(bag)
    if not image_topics:
        raise HierposeError(f"{path} has no topic with images or video packets. Record the camera's images.")
    match = next((topic for topic in image_topics if topic.strip("/") == requested_topic.strip("/")), None)
    if match and not _is_depth_topic(bag, match):
        return match
    camera_topics = _list_camera_topics(bag)
    if not camera_topics:
        raise HierposeError(
            f"{path} has only depth images, on {', '.join(image_topics)}. Record the camera's color or grayscale topic."
        )
    if requested_topic:
        problem = f"has depth images on {match}, not a camera's" if match else f"has no images on {requested_topic}"
    else:
        # The RealSense Viewer records the infrared cameras of its depth sensor beside the color camera.
        color_topics = [topic for topic in camera_topics if _get_realsense_stream(topic) != "Infrared"]
        if len(color_topics or camera_topics) == 1:
            return (color_topics or camera_topics)[0]
        problem = "has several image topics"
    raise HierposeError(f"{path} {problem}. Select with --topic NAME=TOPIC from: {', '.join(camera_topics)}")


def find_camera_topics(path: Path, resolver: CalibrationResolver) -> list[str]:
    """Return NAME=TOPIC for each camera of the bag's fixed rig, or for the one topic that the calibration names.

    A rig camera has exactly one image topic, and either an entry in the calibration or a static pose in a fixed frame.
    Return an empty list if the bag has one camera, or if the choice is ambiguous.
    """
    with open_bag(path) as bag:
        camera_topics = _list_camera_topics(bag)
        if len(camera_topics) < 2:
            return []
        if len(resolver.camera_names) == 1:
            named_topics = [
                topic for topic in camera_topics if remove_transport_suffix(topic) in resolver.image_topics.values()
            ]
            if named_topics:
                return named_topics
        names_by_topic = {topic: _match_camera_name(topic, resolver) for topic in camera_topics}
        cameras = [
            (name, topic) for name in resolver.camera_names for topic in camera_topics if names_by_topic[topic] == name
        ]
        if not cameras:
            transform_buffer = TransformBuffer()
            transform_buffer.add_transforms(read_static_transforms(bag))
            for topic in camera_topics:
                frame_id = get_image_frame_id(topic, bag.read_first_message(topic))
                if transform_buffer.get_path_to_root(frame_id)[-1] in FIXED_FRAMES:
                    cameras.append((get_camera_info_topic(topic).split("/")[-2], topic))
    is_unambiguous = len(cameras) == len(dict(cameras)) > 1
    return [f"{name}={topic}" for name, topic in cameras] if is_unambiguous else []


def get_image_frame_id(topic: str, message: Message) -> str:
    """Return the TF frame of an image or a video packet, or an empty string."""
    if _get_realsense_stream(topic):
        return ""  # The RealSense SDK stores a format version in `frame_id`.
    return get_frame_id(message) if hasattr(message, "header") else message.frame_id


def read_static_transforms(bag: Bag) -> list[StampedTransform]:
    """Read all of /tf_static, which is valid from the first frame wherever it was recorded."""
    messages = bag.read_messages({topics.TF_STATIC.name})
    return [transform for _, message in messages for transform in transforms_from_msg(message, is_static=True)]


def _list_camera_topics(bag: Bag) -> list[str]:
    """Return the image topics that are not depth. Of several transports of one topic, that with most messages."""
    transports: dict[str, list[str]] = {}
    for topic in list_image_topics(bag):
        if not _is_depth_topic(bag, topic):
            transports.setdefault(remove_transport_suffix(topic), []).append(topic)
    return [max(names, key=bag.message_counts.__getitem__) for names in transports.values()]


def _match_camera_name(topic: str, resolver: CalibrationResolver) -> str | None:
    """Return the calibration's name of the camera on `topic`. `hierpose convert` writes sanitized names."""
    tokens = topic.split("/")[::-1]
    converted_names = [name for name in resolver.camera_names if topics.sanitize_camera_name(name) in tokens]
    return resolver.match_camera_name([remove_transport_suffix(topic), *converted_names, *filter(None, tokens)])


def _is_depth_topic(bag: Bag, topic: str) -> bool:
    return is_depth_stream(topic, get_encoding(bag.read_first_message(topic)))


def _get_realsense_stream(topic: str) -> str:
    match = _REALSENSE_TOPIC.fullmatch(topic)
    return match[1] if match else ""
