"""Conversions of the standard time, geometry and TF messages. Stamps are integer nanoseconds."""

import re
from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.geometry.transforms import make_transform, rotation_to_quaternion
from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.utils.arrays import Array

_NANOSECONDS_PER_SECOND = 1_000_000_000
_BODY_FRAME_PATTERN = re.compile(r"body_\d+")
_MAX_QUATERNION_SQUARED_NORM_ERROR = 0.1


def time_to_msg(time_ns: int, type_name: str = "Time") -> Message:
    """Convert nanoseconds to a builtin_interfaces Time or Duration."""
    seconds, nanoseconds = divmod(time_ns, _NANOSECONDS_PER_SECOND)
    return make_message(f"builtin_interfaces/{type_name}", sec=seconds, nanosec=nanoseconds)


def make_header(stamp: int, frame_id: str) -> Message:
    return make_message("std_msgs/Header", stamp=time_to_msg(stamp), frame_id=frame_id)


def get_stamp(message: Message) -> int:
    return int(message.header.stamp.sec) * _NANOSECONDS_PER_SECOND + int(message.header.stamp.nanosec)


def get_frame_id(message: Message) -> str:
    """Return the header's frame_id without the leading slash that ROS 1 allowed."""
    return str(message.header.frame_id).lstrip("/")


def vector_to_msg(values: Iterable[float], type_name: str = "Vector3") -> Message:
    x, y, z = values
    return make_message(f"geometry_msgs/{type_name}", x=x, y=y, z=z)


def point_to_msg(values: Iterable[float]) -> Message:
    return vector_to_msg(values, "Point")


def vector_from_msg(message: Message) -> Array:
    """Convert a Vector3 or a Point to a (3,) array."""
    return np.array([message.x, message.y, message.z])


def rotation_to_msg(rotation: Array) -> Message:
    """Convert a (3, 3) rotation matrix to a Quaternion."""
    x, y, z, w = rotation_to_quaternion(rotation)
    return make_message("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)


def pose_to_msg(transform: Array) -> Message:
    """Convert a (4, 4) transform to a Pose."""
    return make_message(
        "geometry_msgs/Pose", position=point_to_msg(transform[:3, 3]), orientation=rotation_to_msg(transform[:3, :3])
    )


def pose_from_msg(message: Message) -> Array:
    """Convert a Pose to a (4, 4) transform."""
    return _matrix_from_msgs(message.orientation, message.position)


def transforms_to_msg(transforms: Iterable[StampedTransform]) -> Message:
    """Convert transforms to a TFMessage. Static transforms get the stamp zero."""
    return make_message("tf2_msgs/TFMessage", transforms=[_transform_to_msg(transform) for transform in transforms])


def transforms_from_msg(message: Message, *, is_static: bool) -> list[StampedTransform]:
    """Convert a TFMessage, without invalid transforms and without `body_<id>` frames, whose number is unbounded."""
    transforms = []
    for stamped in message.transforms:
        if not _BODY_FRAME_PATTERN.fullmatch(stamped.child_frame_id):
            stamp = None if is_static else get_stamp(stamped)
            transforms += _convert_if_valid(stamped, stamped.transform.rotation, stamped.transform.translation, stamp)
    return transforms


def transforms_from_odometry_msg(message: Message) -> list[StampedTransform]:
    """Convert an Odometry to its equivalent transform, or to an empty list if its pose is invalid."""
    pose = message.pose.pose
    return _convert_if_valid(message, pose.orientation, pose.position, get_stamp(message))


def _transform_to_msg(transform: StampedTransform) -> Message:
    matrix = transform.parent_from_child
    return make_message(
        "geometry_msgs/TransformStamped",
        header=make_header(transform.stamp or 0, transform.parent),
        child_frame_id=transform.child,
        transform=make_message(
            "geometry_msgs/Transform",
            translation=vector_to_msg(matrix[:3, 3]),
            rotation=rotation_to_msg(matrix[:3, :3]),
        ),
    )


def _convert_if_valid(
    message: Message, rotation: Message, translation: Message, stamp: int | None
) -> list[StampedTransform]:
    """Return one transform, or none if it is not finite or its quaternion is not normalized, as tf2 does."""
    squared_norm = rotation.x**2 + rotation.y**2 + rotation.z**2 + rotation.w**2
    is_normalized = abs(squared_norm - 1) < _MAX_QUATERNION_SQUARED_NORM_ERROR
    if not (is_normalized and np.isfinite(vector_from_msg(translation)).all()):
        return []
    child_frame = message.child_frame_id.lstrip("/")
    return [StampedTransform(get_frame_id(message), child_frame, _matrix_from_msgs(rotation, translation), stamp)]


def _matrix_from_msgs(rotation: Message, translation: Message) -> Array:
    rotation_matrix = Rotation.from_quat([rotation.x, rotation.y, rotation.z, rotation.w]).as_matrix()
    return make_transform(rotation_matrix, vector_from_msg(translation))
