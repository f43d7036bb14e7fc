from dataclasses import replace

import cv2
import numpy as np
import pytest

from hierpose_ros.errors import HierposeError
from hierpose_ros.messages.image_decoding import ImageDecoder, is_depth_stream
from hierpose_ros.messages.typestore import deserialize_message, make_message, serialize_message


def make_image_msg(encoding, image, row_padding=0):
    rows = np.pad(image.reshape(len(image), -1).view(np.uint8), ((0, 0), (0, row_padding)), constant_values=255)
    return make_message("sensor_msgs/Image", encoding=encoding, height=8, width=8, step=rows.shape[1], data=rows)


def make_compressed_msg(image_format, image):
    return make_message("sensor_msgs/CompressedImage", format=image_format, data=cv2.imencode(".png", image)[1])


BGR = np.tile(np.array([40, 120, 200], np.uint8), (8, 8, 1))
BAYER_RGGB = np.tile(np.array([[200, 120], [120, 40]], np.uint8), (4, 4))
I420 = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420)
NV12 = np.vstack([I420[:8], np.tile([I420[8, 0], I420[10, 0]], (4, 4))]).astype(np.uint8)
MESSAGES = {
    "bgr8": make_image_msg("bgr8", BGR),
    "padded rgb8": make_image_msg("rgb8", BGR[..., ::-1].copy(), row_padding=8),
    "bayer": make_image_msg("bayer_rggb8", BAYER_RGGB),
    "nv12": make_image_msg("nv12", NV12),
    "bgr16": make_image_msg("bgr16", BGR.astype(np.uint16) << 8),
    "12 bits in 16": make_image_msg("bgr16", BGR.astype(np.uint16) << 4),
    "12-bit PNG": make_compressed_msg("bgr16; png compressed bgr16", BGR.astype(np.uint16) << 4),
    "10-bit bayer PNG": make_compressed_msg("bayer_rggb16; png compressed ", BAYER_RGGB.astype(np.uint16) << 2),
    "compressed": make_compressed_msg("bgr8; png compressed bgr8", BGR),
    "compressed bayer": make_compressed_msg("bayer_rggb8; png compressed ", BAYER_RGGB),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_every_encoding_decodes_to_the_same_bgr(name):
    message = deserialize_message(serialize_message(MESSAGES[name]), MESSAGES[name].__msgtype__)
    assert np.abs(ImageDecoder().decode_image(message).astype(int) - BGR).max() <= 2


@pytest.mark.parametrize(
    "message",
    [make_image_msg("32FC1", np.zeros((8, 8), np.float32)), replace(MESSAGES["compressed"], data=BGR.ravel())],
    ids=["depth", "corrupt"],
)
def test_undecodable_image_is_rejected(message):
    with pytest.raises(HierposeError, match=r"is a depth image|cannot be decoded"):
        ImageDecoder().decode_image(message)


def test_dark_16_bit_frame_keeps_the_scale_of_its_stream():
    decoder = ImageDecoder()
    messages = [make_image_msg("mono16", np.full((8, 8), value, np.uint16)) for value in (4000, 160, 1600)]
    assert [decoder.decode_image(message).max() for message in messages] == [250, 10, 100]


@pytest.mark.parametrize(
    ("topic", "encoding", "is_depth"),
    [
        ("/camera/depth/image_rect_raw", "16UC1", True),
        ("/camera/aligned_depth_to_color/image_raw", "16UC1", True),
        ("/oak/stereo/image_raw", "16UC1", True),
        ("/device_0/sensor_0/Depth_0/image/data", "mono16", True),
        ("/camera/image/compressed", "16UC1; compressedDepth png", True),
        ("/depth_camera/image_raw", "rgb8", False),
        ("/depth_camera/ir/image_raw", "16UC1", False),
        ("/stereo/left/image_raw", "mono16", False),
    ],
)
def test_depth_is_recognized_by_encoding_and_topic(topic, encoding, is_depth):
    assert is_depth_stream(topic, encoding) == is_depth
