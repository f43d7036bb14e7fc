"""A node's camera input: decodes images, pairs them with their calibration, and validates their stamps."""

from collections import deque
from collections.abc import Callable

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.io.calibration.resolver import CalibrationResolver, CameraIdentity, MissingCalibrationError
from hierpose_ros.io.sources.multi_camera_source import get_assigned_camera_name
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import camera_from_msg, is_rectified_topic
from hierpose_ros.messages.common_messages import get_frame_id, get_stamp
from hierpose_ros.messages.image_decoding import ImageDecoder
from hierpose_ros.messages.typestore import Message
from hierpose_ros.nodes.common.base import GraphNode
from hierpose_ros.nodes.common.subscriptions import EncodedImage, QosMatchingSubscription, resolve_camera_topics
from hierpose_ros.pipeline.blindness import BlindnessMonitor
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import StampValidator, to_seconds

IMAGE_QUEUE_DEPTH = 2
"""Only the newest image is processed. With its predecessor queued too, a busy node still detects repeated stamps."""
CAMERA_INFO_QUEUE_DEPTH = 10
MAX_FRAME_INTERVAL_S = 2.0
"""A longer gap between stamps is a camera outage, and is not counted as dropped frames."""
INTERVAL_HISTORY_SIZE = 40


class CameraInput:
    """Passes images to `on_image`, still encoded, and calls `on_camera_info` when the calibration may have changed."""

    def __init__(
        self, node: GraphNode, on_image: Callable[[EncodedImage], None], on_camera_info: Callable[[], None]
    ) -> None:
        self.resolver = CalibrationResolver.for_node(node.settings)
        self.assigned_name = get_assigned_camera_name(node.settings)
        self._node = node
        self._on_image = on_image
        self._on_camera_info = on_camera_info
        self._image_topic, self._info_topic = resolve_camera_topics(node)
        # In lock-step the player has removed the outliers, and waits for every frame that it plays.
        self._stamp_validator = StampValidator(skip_outliers=not node.settings.graph.lock_step)
        self._decoder = ImageDecoder(self._image_topic)
        self._blindness_monitor = BlindnessMonitor(node.settings.input)
        self._driver_camera: Camera | None = None
        """From the latest CameraInfo. None if that is all zeros."""
        self._last_image_stamp: int | None = None
        self._last_info_stamp: int | None = None
        self._intervals_ns: deque[int] = deque(maxlen=INTERVAL_HISTORY_SIZE)
        info_topics = [self._info_topic, f"{self._image_topic}/camera_info"]  # A ZED nests it under the image.
        self._info_subscription = QosMatchingSubscription(
            node, info_topics, (topics.CAMERA_INFO.type,), self._handle_camera_info, CAMERA_INFO_QUEUE_DEPTH
        )
        self._image_subscription = QosMatchingSubscription.for_images(
            node, self._image_topic, self._handle_image, IMAGE_QUEUE_DEPTH
        )

    @property
    def is_calibrated(self) -> bool:
        """Whether the intrinsics are known. `input.fov` applies only once CameraInfo is known to be absent or zero."""
        if self.resolver.camera_names or self._driver_camera is not None:
            return True
        has_camera_info = self._last_info_stamp is not None
        has_fov = self.resolver.fov_deg is not None
        return has_fov and (has_camera_info or not self._node.has_publishers(self._info_topic))

    def get_idle_reason(self) -> str:
        if self._node.settings.input.source:
            missing_input = self._node.describe_missing_input(self._image_topic)
            return f"{missing_input} Waiting for the player, which starts once every node is ready."
        if self._image_subscription.is_subscribed and not self.is_calibrated:
            return self._describe_missing_calibration()
        argument = "images" if self._node.settings.graph.camera else "image"
        missing_input = self._node.describe_missing_input(self._image_topic)
        return f"{missing_input} Check the camera driver and the launch argument {argument}:=."

    def decode_frame(self, encoded: EncodedImage) -> Frame:
        """Return the frame, or raise HierposeError if it is invalid. A jump in time or a new camera resets the node."""
        image = self._decoder.decode_image(encoded.message)
        frame_id = get_frame_id(encoded.message)
        identity = CameraIdentity(name=self.assigned_name, image_topic=self._image_topic, frame_id=frame_id)
        try:
            camera = self.resolver.resolve_camera(identity, (image.shape[1], image.shape[0]), self._driver_camera)
        except MissingCalibrationError:
            raise HierposeError(self._describe_missing_calibration()) from None
        frame = Frame(encoded.stamp, camera, image)
        if fault := self._blindness_monitor.find_fault(frame):
            raise HierposeError(f"The image on {self._image_topic} {fault}")
        if not self._stamp_validator.accept_stamp(frame.stamp, self._node.reset, frame.camera):
            raise HierposeError(self._describe_invalid_stamp(frame.stamp))
        return frame

    def _describe_missing_calibration(self) -> str:
        if self._last_info_stamp is None:
            fault = self._node.describe_missing_input(self._info_topic)
        else:
            fault = f"{self._info_topic} is all zeros."
        return f"{fault} Calibrate the camera, or launch with calibration:=FILE or fov:=DEGREES."

    def _describe_invalid_stamp(self, stamp: int) -> str:
        fault = "a repeated or out-of-order stamp" if stamp else "a stamp of zero"
        return f"{self._image_topic} has {fault}. Run one driver, and have it stamp each image at capture."

    def _handle_image(self, message: Message) -> None:
        """Check the stamp of every queued image, and pass on the newest valid one; in lock-step, every one."""
        images = [EncodedImage(message)]
        if not self._node.settings.graph.lock_step and (queued := self._image_subscription.take_queued_message()):
            images.append(EncodedImage(queued))
        images = [image for image in images if self._record_image_stamp(image.stamp)]
        if images:
            self._node.diagnostics.count_dropped(len(images) - 1)
            self._on_image(images[-1])

    def _record_image_stamp(self, stamp: int) -> bool:
        """Return False for a repeated stamp. Count the images that DDS discarded, which appear only as a gap."""
        if stamp == self._last_image_stamp:
            self._node.diagnostics.count_skipped(self._describe_invalid_stamp(stamp))
            return False
        if interval_ns := self._record_interval(self._last_image_stamp, stamp):
            # The lower quartile estimates the frame period even when most intervals span dropped frames.
            period_ns = sorted(self._intervals_ns)[len(self._intervals_ns) // 4]
            self._node.diagnostics.count_dropped(max(round(interval_ns / period_ns) - 1, 0))
        self._last_image_stamp = stamp
        return True

    def _record_interval(self, previous_stamp: int | None, stamp: int) -> int | None:
        """Record and return the interval in nanoseconds. None if it is no sample of the frame period."""
        if previous_stamp is None or not 0 < to_seconds(stamp - previous_stamp) < MAX_FRAME_INTERVAL_S:
            return None
        self._intervals_ns.append(stamp - previous_stamp)
        return stamp - previous_stamp

    def _handle_camera_info(self, message: Message) -> None:
        self._record_interval(self._last_info_stamp, get_stamp(message))
        self._last_info_stamp = get_stamp(message)
        fault = ""
        try:
            self._driver_camera = camera_from_msg(message, is_rectified=is_rectified_topic(self._image_topic))
        except HierposeError as error:
            fault = f"{self._info_topic}: {error}"
        self._node.diagnostics.set_fault("camera_info", fault)
        self._on_camera_info()
