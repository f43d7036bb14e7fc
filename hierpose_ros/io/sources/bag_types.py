"""The message definitions with which bags are read, since a bag need not embed its own."""

import struct
from functools import cache

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from hierpose_ros.messages import topics
from hierpose_ros.messages.typestore import Message

DESERIALIZATION_ERRORS = (SerdeError, struct.error, ValueError, KeyError)

_FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
_FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
VIDEO_PACKET_TYPES = (_FFMPEG_PACKET, _FOXGLOVE_VIDEO)
_FFMPEG_FIELDS = "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags"
_FOXGLOVE_FIELDS = "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format"
_TF_FIELDS = "geometry_msgs/TransformStamped[] transforms"
_ROS1_DEFINITIONS = {
    _FFMPEG_PACKET: f"{_FFMPEG_FIELDS}, uint8[] data",
    _FOXGLOVE_VIDEO: _FOXGLOVE_FIELDS,
    topics.TF.type: _TF_FIELDS,
    "tf/msg/tfMessage": _TF_FIELDS,
}
_ROS2_DEFINITIONS = {
    _FFMPEG_PACKET: f"{_FFMPEG_FIELDS}, bool is_bigendian, uint8[] data",
    _FOXGLOVE_VIDEO: _FOXGLOVE_FIELDS,
}


def deserialize_bag_message(data: bytes, message_type: str, *, is_ros1: bool) -> Message:
    """Decode one message, or raise one of DESERIALIZATION_ERRORS."""
    store = _load_typestore(is_ros1)
    if not is_ros1:
        return store.deserialize_cdr(data, message_type)
    # Trailing bytes are ignored, as in roscpp: the RealSense SDK appends `depth_units` to every Image.
    definition = store.get_msgdef(message_type)
    return definition.deserialize_ros1(data, 0, definition.cls, store)[0]


@cache
def _load_typestore(is_ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    for message_type, fields in (_ROS1_DEFINITIONS if is_ros1 else _ROS2_DEFINITIONS).items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), message_type))
    return store
