"""A camera's topic names, and conversions of Image and CameraInfo messages, from ROS 2 and from ROS 1 bags."""

import re
from dataclasses import replace

import numpy as np

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.messages.common_messages import make_header
from hierpose_ros.messages.distortion_models import attach_distortion, get_distortion_model
from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.utils.arrays import Array

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_TRANSPORT_SUFFIX = re.compile("/(compressed|compressedDepth|compressed_video|ffmpeg|foxglove|h264|h265)$")
# The RealSense SDK's names. Its three Brown-Conrady variants project alike, except for a small tangential term.
_REALSENSE_DISTORTION_MODELS = {
    "None": "plumb_bob",
    "Brown Conrady": "plumb_bob",
    "Modified Brown Conrady": "plumb_bob",
    "Inverse Brown Conrady": "plumb_bob",
    "Kannala Brandt4": "equidistant",
}


def remove_transport_suffix(image_topic: str) -> str:
    """Return the base topic of an image_transport topic such as image_raw/compressed."""
    return _TRANSPORT_SUFFIX.sub("", image_topic)


def get_camera_info_topic(image_topic: str) -> str:
    """Return the CameraInfo topic that image_transport pairs with `image_topic`."""
    return remove_transport_suffix(image_topic).rpartition("/")[0] + "/camera_info"


def is_rectified_topic(image_topic: str) -> bool:
    """Return whether the base name has the word `rect`, as in image_proc, or the namespace is `rect`, as on a ZED."""
    namespace, _, base_name = remove_transport_suffix(image_topic).rpartition("/")
    return "rect" in base_name.split("_") or namespace.endswith("/rect")


def get_camera_info_field(message: Message, name: str) -> Array:
    """Return `d`, `k`, `r` or `p` of a CameraInfo. ROS 1 has them in upper case."""
    return getattr(message, name if hasattr(message, name) else name.upper())


def image_to_msg(image: Array, stamp: int, frame_id: str) -> Message:
    """Convert (height, width, 3) BGR bytes to an Image."""
    height, width = image.shape[:2]
    return make_message(
        "sensor_msgs/Image",
        header=make_header(stamp, frame_id),
        height=height,
        width=width,
        encoding="bgr8",
        step=3 * width,
        data=image,
    )


def camera_to_msg(camera: Camera, stamp: int) -> Message:
    """Convert a camera to a CameraInfo."""
    padding = () if camera.fisheye else (0.0,) * (5 - len(camera.distortion))
    return make_message(
        "sensor_msgs/CameraInfo",
        header=make_header(stamp, camera.frame),
        width=camera.width,
        height=camera.height,
        distortion_model=get_distortion_model(camera),
        d=camera.distortion + padding,
        k=camera.matrix,
        r=np.eye(3),
        p=np.column_stack([camera.matrix, np.zeros(3)]),
    )


def camera_from_msg(message: Message, *, is_rectified: bool = False) -> Camera | None:
    """Convert a CameraInfo to the camera of the published images, after region of interest and binning.

    Return None if K is zero, which marks an uncalibrated camera.
    """
    matrix, distortion, projection = (get_camera_info_field(message, name) for name in "kdp")
    if matrix[0] == 0:
        return None
    if is_rectified and projection[0] != 0:
        camera = Camera.from_matrix(projection, message.width, message.height)
    else:
        camera = Camera.from_matrix(matrix, message.width, message.height)
        model = _REALSENSE_DISTORTION_MODELS.get(message.distortion_model, message.distortion_model)
        camera = attach_distortion(camera, model, distortion)
    roi = message.roi
    if roi.width and roi.height:
        camera = replace(
            camera, width=roi.width, height=roi.height, cx=camera.cx - roi.x_offset, cy=camera.cy - roi.y_offset
        )
    return camera.scale_to(camera.width // max(message.binning_x, 1), camera.height // max(message.binning_y, 1))
