"""Subscriptions to a camera driver's topics, whose message type and QoS are known only at run time."""

from dataclasses import dataclass
from typing import Self

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.subscription import Subscription

from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import IMAGE_TYPES, get_camera_info_topic
from hierpose_ros.messages.common_messages import get_stamp
from hierpose_ros.messages.topics import Topic
from hierpose_ros.messages.typestore import Message, deserialize_message
from hierpose_ros.nodes.common.base import GraphNode, MessageCallback, make_qos_profile

LOCK_STEP_QUEUE_DEPTH = 200
PUBLISHER_POLL_PERIOD_S = 0.25


def resolve_camera_topics(node: GraphNode, camera_name: str = "") -> tuple[str, str]:
    """Return the absolute image and CameraInfo topic names. Unless remapped, CameraInfo is the image's sibling."""
    image_topic = node.resolve_topic_name(topics.IMAGE.for_camera(camera_name).name)
    relative_info_topic = topics.CAMERA_INFO.for_camera(camera_name).name
    info_topic = node.resolve_topic_name(relative_info_topic)
    is_remapped = info_topic != node.resolve_topic_name(relative_info_topic, only_expand=True)
    return image_topic, info_topic if is_remapped else get_camera_info_topic(image_topic)


@dataclass(frozen=True)
class EncodedImage:
    """An Image or CompressedImage message. Decoding is deferred, because the frame may be dropped."""

    message: Message

    @property
    def stamp(self) -> int:
        return get_stamp(self.message)


@dataclass(frozen=True)
class _PublisherOffer:
    """The topic and the strongest QoS that all its publishers offer."""

    topic: Topic
    is_reliable: bool


class QosMatchingSubscription:
    """Subscribes to the first of `topic_names` that has a publisher of one of `message_types`, with its QoS.

    A best-effort subscription would match every publisher too, but it loses most large images.
    """

    def __init__(
        self,
        node: GraphNode,
        topic_names: list[str],
        message_types: tuple[str, ...],
        callback: MessageCallback,
        live_queue_depth: int,
    ) -> None:
        self._node = node
        self._topic_names = topic_names
        self._message_types = message_types
        self._callback = callback
        self._queue_depth = LOCK_STEP_QUEUE_DEPTH if node.settings.graph.lock_step else live_queue_depth
        self._offer: _PublisherOffer | None = None
        self._subscription: Subscription | None = None
        self._timer = node.create_wall_timer(PUBLISHER_POLL_PERIOD_S, self._match_publishers)

    @classmethod
    def for_images(cls, node: GraphNode, topic_name: str, callback: MessageCallback, live_queue_depth: int) -> Self:
        """Subscribe to raw or compressed images on `topic_name` or `topic_name`/compressed."""
        return cls(node, [topic_name, f"{topic_name}/compressed"], IMAGE_TYPES, callback, live_queue_depth)

    @property
    def is_subscribed(self) -> bool:
        return self._subscription is not None

    def set_enabled(self, is_enabled: bool) -> None:
        """Resume or pause. Pausing unsubscribes, which saves the driver the cost of one reader."""
        if not is_enabled:
            self._timer.cancel()
            self._unsubscribe()
        elif self._timer.is_canceled():
            self._timer.reset()

    def take_queued_message(self) -> Message | None:
        """Remove and return the oldest queued message without invoking the callback. None if the queue is empty."""
        if self._subscription is None or self._offer is None:
            return None
        with self._subscription.handle:
            data_and_info = self._subscription.handle.take_message(self._subscription.msg_type, self._subscription.raw)
        return None if data_and_info is None else deserialize_message(data_and_info[0], self._offer.topic.type)

    def _unsubscribe(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._offer = None
        self._subscription = None

    def _match_publishers(self) -> None:
        offer = self._find_offer()
        if offer is None or offer == self._offer:
            return
        self._unsubscribe()
        qos = make_qos_profile(self._queue_depth, is_latched=offer.topic.is_latched)
        qos.reliability = ReliabilityPolicy.RELIABLE if offer.is_reliable else ReliabilityPolicy.BEST_EFFORT
        self._offer = offer
        self._subscription = self._node.subscribe_with_qos(offer.topic, qos, self._callback)

    def _find_offer(self) -> _PublisherOffer | None:
        for name in self._topic_names:
            endpoints = self._node.get_publishers_info_by_topic(name)
            if publishers := [endpoint for endpoint in endpoints if endpoint.topic_type in self._message_types]:
                profiles = [publisher.qos_profile for publisher in publishers]
                is_latched = all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles)
                is_reliable = all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles)
                return _PublisherOffer(Topic(name, publishers[0].topic_type, is_latched), is_reliable)
        return None
