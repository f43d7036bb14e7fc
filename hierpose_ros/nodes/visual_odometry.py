"""The `visual_odometry` node: image, people_2d, ground, /tf -> camera_motion, odom, /tf."""

import random
import time
from collections import deque
from dataclasses import replace
from typing import override

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.messages import topics
from hierpose_ros.messages.common_messages import (
    get_frame_id,
    make_header,
    pose_to_msg,
    transforms_from_odometry_msg,
    transforms_to_msg,
    vector_to_msg,
)
from hierpose_ros.messages.people_messages import camera_motion_to_msg, ground_from_msg, people_2d_from_msg
from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher, generate_first_id
from hierpose_ros.nodes.common.camera_input import CameraInput
from hierpose_ros.nodes.common.subscriptions import EncodedImage
from hierpose_ros.nodes.common.synchronizer import MessageCache
from hierpose_ros.odometry.stage import OdometryStage
from hierpose_ros.pipeline.warm_up import warm_up_odometry
from hierpose_ros.records import CameraMotion, Frame, Ground, People2D
from hierpose_ros.utils.stamps import to_seconds

TF_TIMEOUT_S = 1.0
"""A transform that has not arrived within this time is assumed not to exist."""
MAX_TAKEOVER_BACKOFF_S = 5.0
PUBLISHED_TRANSFORM_HISTORY_SIZE = 200
UNKNOWN_TWIST_VARIANCE = 1e3
MIN_TWIST_VARIANCE = 1e-6


class OdometryNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("visual_odometry")
        self._motion_publisher = SerializedPublisher(self, topics.CAMERA_MOTION)
        self._odometry_publisher = SerializedPublisher(self, topics.ODOMETRY)
        self._tf_publisher = SerializedPublisher(self, topics.TF)
        self._tf_static_publisher = SerializedPublisher(self, topics.TF_STATIC)
        self._transform_buffer = TransformBuffer()
        self._stage = OdometryStage(self.settings, self._transform_buffer, first_epoch=generate_first_id())
        self._people_cache = MessageCache[People2D]()
        self._ground_cache = MessageCache[Ground]()
        self._previous_motion: CameraMotion | None = None
        self._published_transforms: deque[tuple[str, int | None]] = deque(maxlen=PUBLISHED_TRANSFORM_HISTORY_SIZE)
        """Child frame and stamp. These loop back on /tf, and must not be mistaken for external odometry."""
        self._first_image_time_s: float | None = None
        self._tf_wait_start_time_s: float | None = None
        self._last_pose_time_s = 0.0
        self._has_used_visual_odometry = False
        warm_up_odometry()

        self._synchronizer = synchronizer = self.create_synchronizer(
            self._estimate_motion, is_complete=self._is_complete, is_ready=self._is_ready
        )
        self._camera_input: CameraInput = CameraInput(self, synchronizer.add_record, synchronizer.process_pending)
        self.subscribe(
            topics.PEOPLE_2D, lambda message: synchronizer.add_to_cache(self._people_cache, people_2d_from_msg(message))
        )
        self.subscribe(
            topics.GROUND, lambda message: synchronizer.add_to_cache(self._ground_cache, ground_from_msg(message))
        )
        self.subscribe_to_tf(
            self._transform_buffer,
            predicate=lambda transform: (transform.child, transform.stamp) not in self._published_transforms,
            on_update=synchronizer.process_pending,
        )
        if topic_name := self.settings.odometry.topic:
            topic = replace(topics.ODOMETRY, name=topic_name)
            self.subscribe_with_qos(topic, qos_profile_sensor_data, self._handle_external_odometry)

    @override
    def reset(self) -> None:
        self._stage.reset()
        self._previous_motion = None

    @override
    def get_idle_reason(self) -> str:
        if self._synchronizer.has_pending and self._camera_input.is_calibrated and self.settings.graph.lock_step:
            return "Waiting for pose2d or ground_plane, in lock-step."
        return self._camera_input.get_idle_reason()

    def _handle_external_odometry(self, message: Message) -> None:
        self._transform_buffer.add_transforms(transforms_from_odometry_msg(message))
        self._synchronizer.process_pending()

    def _is_ready(self) -> bool:
        """Wait TF_TIMEOUT_S from the first image for external odometry, whose child must not get a second parent."""
        if self._first_image_time_s is None:
            self._first_image_time_s = time.monotonic()
        return self._camera_input.is_calibrated and time.monotonic() - self._first_image_time_s > TF_TIMEOUT_S

    def _is_complete(self, image: EncodedImage) -> bool:
        """Wait for external TF up to the image's stamp; in lock-step also for its people and the previous ground."""
        camera_frame = get_frame_id(image.message)
        world_frame = self._stage.find_tf_world_frame(camera_frame)
        if world_frame is not None and not self._transform_buffer.is_up_to_date(world_frame, camera_frame, image.stamp):
            if self._tf_wait_start_time_s is None:
                self._tf_wait_start_time_s = time.monotonic()
            if time.monotonic() - self._tf_wait_start_time_s < TF_TIMEOUT_S:
                return False
        if not self.settings.graph.lock_step:
            return True
        has_ground = self._previous_motion is None or self._ground_cache.covers_stamp(self._previous_motion.stamp)
        return has_ground and self._people_cache.covers_stamp(image.stamp)

    def _estimate_motion(self, image: EncodedImage) -> None:
        self._tf_wait_start_time_s = None
        frame = self._camera_input.decode_frame(image)
        resolver = self._camera_input.resolver
        if calibrated_pose := resolver.get_fixed_transform(frame.camera, self._transform_buffer, frame.stamp):
            self._transform_buffer.add_transforms([calibrated_pose])
            self._tf_static_publisher.publish(transforms_to_msg([calibrated_pose]))
        ground = None if self._previous_motion is None else self._ground_cache.find_nearest(frame.stamp)
        self._has_used_visual_odometry |= self._stage.source == "visual"
        motion = self._stage.estimate_motion(frame, self._people_cache.find_nearest(frame.stamp), ground)
        if motion is None:
            world_frame = self._stage.find_tf_world_frame(frame.camera.frame)
            self._take_over_from_stale_tf()
            raise HierposeError(
                f"There is no TF from '{world_frame}' to '{frame.camera.frame}' at the image's stamp. "
                "Check that the odometry is running, and that it uses the camera's clock."
            )
        if self._stage.source != "tf":
            self._publish_odometry(frame, motion)
        self._motion_publisher.publish(camera_motion_to_msg(motion))
        self._previous_motion = motion
        self._last_pose_time_s = time.monotonic()
        self.count_output(frame.stamp)

    def _take_over_from_stale_tf(self) -> None:
        """Return to visual odometry after a random backoff.

        Two graphs on one robot may each have yielded to the other's TF. The backoff lets only one of them resume.
        """
        backoff_s = random.uniform(TF_TIMEOUT_S, MAX_TAKEOVER_BACKOFF_S)
        if self._has_used_visual_odometry and time.monotonic() - self._last_pose_time_s > backoff_s:
            self._transform_buffer.clear_dynamic_transforms()

    def _publish_odometry(self, frame: Frame, motion: CameraMotion) -> None:
        transform = self._transform_buffer.compute_root_transform(
            motion.world_frame, frame.camera.frame, motion.world_from_camera, frame.stamp
        )
        if transform is None:
            return
        self._published_transforms.append((transform.child, transform.stamp))
        self._tf_publisher.publish(transforms_to_msg([transform]))
        pose = pose_to_msg(transform.parent_from_child)
        pose_covariance = self._stage.pose_covariance
        self._odometry_publisher.publish(
            make_message(
                "nav_msgs/Odometry",
                header=make_header(frame.stamp, transform.parent),
                child_frame_id=transform.child,
                pose=make_message("geometry_msgs/PoseWithCovariance", pose=pose, covariance=pose_covariance),
                twist=_compute_twist(self._previous_motion, motion, transform),
            )
        )


def _compute_twist(previous: CameraMotion | None, current: CameraMotion, transform: StampedTransform) -> Message:
    """Return the TwistWithCovariance of `transform`'s child, in its own frame, by finite differences.

    Without a previous pose in the same world epoch, the twist is zero with UNKNOWN_TWIST_VARIANCE.
    """
    if previous is None or previous.world_epoch != current.world_epoch:
        return make_message("geometry_msgs/TwistWithCovariance", covariance=UNKNOWN_TWIST_VARIANCE * np.eye(6))
    world_from_child = transform.parent_from_child
    camera_from_child = invert_transform(current.world_from_camera) @ world_from_child
    previous_from_child = invert_transform(previous.world_from_camera @ camera_from_child) @ world_from_child
    rotation = previous_from_child[:3, :3]
    interval_s = to_seconds(current.stamp - previous.stamp)
    twist = make_message(
        "geometry_msgs/Twist",
        linear=vector_to_msg(rotation.T @ previous_from_child[:3, 3] / interval_s),
        angular=vector_to_msg(Rotation.from_matrix(rotation).as_rotvec() / interval_s),
    )
    child_from_world = np.kron(np.eye(2), world_from_child[:3, :3].T)
    step_covariance = child_from_world @ (current.covariance - previous.covariance) @ child_from_world.T
    covariance = step_covariance / interval_s**2 + MIN_TWIST_VARIANCE * np.eye(6)
    return make_message("geometry_msgs/TwistWithCovariance", twist=twist, covariance=covariance)
