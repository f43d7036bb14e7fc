"""ROS 2 bag output."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.writers.output_directory import translate_write_errors
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import camera_to_msg, image_to_msg
from hierpose_ros.messages.common_messages import transforms_to_msg
from hierpose_ros.messages.topics import Topic
from hierpose_ros.messages.typestore import Message, load_typestore, serialize_message
from hierpose_ros.records import Frame

_INFINITE_DURATION = QosTime(9223372036, 854775807)  # As rosbag2 encodes it.


class BagWriter:
    """Writes a bag directory with one MCAP file. Topics are recorded under their default names."""

    def __init__(self, directory: Path, *, compress: bool = False) -> None:
        self._writer = Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP)
        if compress:
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        self._connections: dict[Topic, Connection] = {}

    def write(self, topic: Topic, log_time_ns: int, message: Message) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic.default_name, topic.type, typestore=load_typestore(), offered_qos_profiles=[_make_qos(topic)]
            )
        self._writer.write(self._connections[topic], log_time_ns, serialize_message(message))

    def close(self) -> None:
        self._writer.close()


class FrameMessageEncoder:
    """Converts frames to the messages that a camera driver and a robot's TF publishers would send."""

    def __init__(self, *, is_rig: bool) -> None:
        self._is_rig = is_rig
        self._static_transforms: dict[str, StampedTransform] = {}

    def get_camera_topic(self, topic: Topic, camera: Camera) -> Topic:
        return topic.for_camera(camera.name) if self._is_rig else topic

    def encode_frame(self, frame: Frame, *, include_image: bool = True) -> Iterator[tuple[Topic, Message]]:
        """Yield (topic, message) in publication order: TF, CameraInfo, image."""
        static_transforms = {transform.child: transform for transform in frame.transforms if transform.stamp is None}
        if static_transforms:
            # A late subscriber may receive only the last message, so each one holds all static transforms.
            self._static_transforms |= static_transforms
            yield topics.TF_STATIC, transforms_to_msg(self._static_transforms.values())
        if dynamic_transforms := [transform for transform in frame.transforms if transform.stamp is not None]:
            yield topics.TF, transforms_to_msg(dynamic_transforms)
        camera = frame.camera
        yield self.get_camera_topic(topics.CAMERA_INFO, camera), camera_to_msg(camera, frame.stamp)
        if include_image and frame.image is not None:
            yield self.get_camera_topic(topics.IMAGE, camera), image_to_msg(frame.image, frame.stamp, camera.frame)


def write_frames_to_bag(frames: Iterable[Frame], directory: Path, *, is_rig: bool = False) -> None:
    """Write images, CameraInfo and TF to a new bag. `directory` is created atomically, when the bag is complete."""
    if directory.exists():
        raise HierposeError(f"{directory} exists. Pass a new directory to --out.")
    directory.parent.mkdir(parents=True, exist_ok=True)
    encoder = FrameMessageEncoder(is_rig=is_rig)
    with (
        translate_write_errors(directory),
        TemporaryDirectory(dir=directory.parent, prefix="unfinished-") as temporary_directory,
    ):
        staging_directory = Path(temporary_directory) / directory.name
        with closing(BagWriter(staging_directory)) as writer:
            for frame in frames:
                if frame.keypoints is not None:
                    raise HierposeError("The input has keypoints and no images. Pass it directly to `hierpose run`.")
                for topic, message in encoder.encode_frame(frame):
                    writer.write(topic, frame.stamp, message)
        staging_directory.rename(directory)


def _make_qos(topic: Topic) -> Qos:
    return Qos(
        history=QosHistory.KEEP_LAST,
        depth=10,
        reliability=QosReliability.RELIABLE,
        durability=QosDurability.TRANSIENT_LOCAL if topic.is_latched else QosDurability.VOLATILE,
        deadline=_INFINITE_DURATION,
        lifespan=_INFINITE_DURATION,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=_INFINITE_DURATION,
        avoid_ros_namespace_conventions=False,
    )
