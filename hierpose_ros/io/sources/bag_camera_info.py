"""Finds the CameraInfo of a bag's image topic, and the pose that it implies for the second camera of a stereo pair."""

import re

import numpy as np

from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.sources.bag_storage import Bag
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import (
    get_camera_info_field,
    get_camera_info_topic,
    is_rectified_topic,
    remove_transport_suffix,
)
from hierpose_ros.messages.common_messages import get_frame_id, get_stamp
from hierpose_ros.messages.typestore import Message
from hierpose_ros.utils.arrays import Array


def find_camera_info_topic(bag: Bag, image_topic: str, image_topics: list[str]) -> str | None:
    """Return the CameraInfo topic of `image_topic`. In a bag with one camera and one such topic, any name matches."""
    info_topics = bag.get_topics(topics.CAMERA_INFO.type)
    candidates = [
        f"{remove_transport_suffix(image_topic)}/camera_info",  # ZED.
        get_camera_info_topic(image_topic),
        re.sub("/image/data$", "/info/camera_info", image_topic),  # RealSense Viewer.
    ]
    if len(info_topics) == len(set(map(remove_transport_suffix, image_topics))) == 1:
        candidates += info_topics
    return next((topic for topic in candidates if topic in info_topics), None)


class CameraInfoReader:
    """Pairs the images of a topic with the messages of its CameraInfo topic, if it has one."""

    def __init__(self, bag: Bag, info_topic: str | None) -> None:
        self._messages = bag.read_messages({info_topic} if info_topic else set())
        self._current_message: Message | None = None
        self._next_entry = next(self._messages, None)

    def advance_to(self, image_log_time_ns: int, image_stamp: int) -> Message | None:
        """Return the CameraInfo with the image's stamp, else the latest recorded before the image, else the first."""
        while self._next_entry:
            log_time_ns, message = self._next_entry
            if self._current_message and log_time_ns > image_log_time_ns and get_stamp(message) != image_stamp:
                break
            self._current_message = message
            self._next_entry = next(self._messages, None)
        return self._current_message


def find_stereo_transform(bag: Bag, image_topic: str, info_topic: str | None, frame_id: str) -> StampedTransform | None:
    """Return the static transform from `frame_id` to the camera's own optical frame, if the two differ.

    By CameraInfo's convention, both cameras of a stereo pair use the first one's frame, and the second one's P holds
    (Tx, Ty) = -f * baseline. Some drivers set Tx and also give the second camera its own frame, which is not shifted.
    """
    info = bag.read_first_message(info_topic) if info_topic else None
    if info is None or not frame_id or not _get_baseline(info).any():
        return None
    infos = filter(None, map(bag.read_first_message, bag.get_topics(topics.CAMERA_INFO.type)))
    first_info = next(
        (other for other in infos if get_frame_id(other) == frame_id and not _get_baseline(other).any()), None
    )
    if first_info is None and not ("left" in frame_id and "right" in image_topic):
        return None
    first_from_second = np.eye(4)
    first_from_second[:3, 3] = _get_baseline(info)
    if not is_rectified_topic(image_topic):
        first_from_second[:3, :3] = _get_rectification(info)
        if first_info is not None:
            first_from_second[:3] = _get_rectification(first_info).T @ first_from_second[:3]
    namespace = get_camera_info_topic(image_topic).removesuffix("/camera_info").replace("/", "_")
    return StampedTransform(frame_id, f"{namespace.strip('_')}_stereo_optical_frame", first_from_second)


def _get_baseline(info: Message) -> Array:
    """Return the camera's position (3,) in the rectified frame of the pair's first camera."""
    (fx, _, _, tx), (_, fy, _, ty), _ = get_camera_info_field(info, "p").reshape(3, 4)
    return np.array([-tx / fx, -ty / fy, 0.0]) if fx and fy else np.zeros(3)


def _get_rectification(info: Message) -> Array:
    """Return `rectified_from_raw`. Some drivers leave it zero."""
    rotation = get_camera_info_field(info, "r").reshape(3, 3)
    return rotation if rotation.any() else np.eye(3)
