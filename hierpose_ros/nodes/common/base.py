"""The nodes' base class: settings as parameters, topics as CDR bytes, /diagnostics, and a clean shutdown."""

import contextlib
import importlib
import logging
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import override

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from rclpy.timer import Timer

from hierpose_ros.errors import EXIT_STATUS_BAD_INPUT, HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.messages import topics
from hierpose_ros.messages.common_messages import make_header, transforms_from_msg
from hierpose_ros.messages.topics import Topic
from hierpose_ros.messages.typestore import Message, deserialize_message, make_message, serialize_message
from hierpose_ros.nodes.common.diagnostics import Diagnostics
from hierpose_ros.nodes.common.parameters import declare_settings
from hierpose_ros.nodes.common.synchronizer import DeadlineSynchronizer, Stamped

logger = logging.getLogger(__name__)

PUBLISHER_QUEUE_DEPTH = 10
LIVE_QUEUE_DEPTH = 3
"""Absorbs a burst without building a backlog."""
LOSSLESS_QUEUE_DEPTH = 1000
DIAGNOSTICS_PERIOD_S = 1.0
SUBSCRIBER_POLL_PERIOD_S = 0.25
DEADLINE_POLL_PERIOD_S = 0.02
SHUTDOWN_POLL_PERIOD_S = 0.25

type MessageCallback = Callable[[Message], None]


def generate_first_id() -> int:
    """Return the wall time in microseconds, rounded down to 1000, which exceeds any id of the node's earlier runs."""
    return time.time_ns() // 1_000_000 * 1000


def import_message_class(message_type: str) -> type:
    """Return the class that rosidl generated for a type name such as 'sensor_msgs/msg/Image'."""
    package, _, class_name = message_type.rpartition("/")
    return getattr(importlib.import_module(package.replace("/", ".")), class_name)


def make_qos_profile(depth: int, *, is_latched: bool) -> QoSProfile:
    """Return a reliable profile that is transient-local if `is_latched`, and volatile otherwise."""
    durability = DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=depth, durability=durability)


class SerializedPublisher:
    """Publishes typestore messages as CDR bytes."""

    def __init__(self, node: Node, topic: Topic) -> None:
        qos = make_qos_profile(PUBLISHER_QUEUE_DEPTH, is_latched=topic.is_latched)
        self.publisher = node.create_publisher(import_message_class(topic.type), topic.name, qos)

    @property
    def has_subscribers(self) -> bool:
        return bool(self.publisher.get_subscription_count() > 0)

    def publish(self, message: Message) -> None:
        self.publisher.publish(serialize_message(message))


class GraphNode(Node):
    """Base class of every node. Subclasses override `reset`, `update_faults` and `get_idle_reason`."""

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=topics.NAMESPACE, automatically_declare_parameters_from_overrides=True)
        logging.getLogger("hierpose_ros").handlers = [_RosLogHandler(self)]
        self.settings = declare_settings(self)
        self.is_finished = False
        self.diagnostics = Diagnostics(self.get_fully_qualified_name().lstrip("/"))
        self._diagnostics_publisher = SerializedPublisher(self, topics.DIAGNOSTICS)
        self._is_suspended = False
        """True while `subscribe_on_demand` has unsubscribed."""
        self._has_seen_player = False
        self.create_wall_timer(DIAGNOSTICS_PERIOD_S, self._publish_diagnostics)

        self._rig_namespace = self.get_namespace()
        if self.settings.graph.camera:
            self._rig_namespace = self._rig_namespace.rpartition("/")[0] or "/"
        resets = replace(topics.RESETS, name=f"{self._rig_namespace.rstrip('/')}/{topics.RESETS.name}")
        self.subscribe(resets, lambda _: self.reset())

    def reset(self) -> None:
        """Discard all state that was estimated from earlier frames."""

    def update_faults(self) -> None:
        """Update the faults in `diagnostics`. Called before each report."""

    def get_idle_reason(self) -> str:
        """Return which input the node is waiting for. Called when the output is stale and no fault explains that."""
        return "No input has been received."

    def create_wall_timer(self, period_s: float, callback: Callable[[], None]) -> Timer:
        """Create a timer on the steady clock, which keeps running while simulated time is paused."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def create_synchronizer[Record: Stamped](
        self,
        process: Callable[[Record], None],
        *,
        is_complete: Callable[[Record], bool] = lambda _: True,
        is_ready: Callable[[], bool] = lambda: True,
    ) -> DeadlineSynchronizer[Record]:
        """Create a synchronizer with the graph's deadline, and a timer that polls it while records are pending."""

        def set_polling(is_polling: bool) -> None:
            if not is_polling:
                timer.cancel()
            elif timer.is_canceled():
                timer.reset()

        deadline_s = None if self.settings.graph.lock_step else self.settings.graph.deadline
        synchronizer = DeadlineSynchronizer(
            process, self.diagnostics, deadline_s, is_complete=is_complete, is_ready=is_ready, set_polling=set_polling
        )
        timer = self.create_wall_timer(DEADLINE_POLL_PERIOD_S, synchronizer.process_pending)
        timer.cancel()
        return synchronizer

    def subscribe(self, topic: Topic, callback: MessageCallback, *, is_lossless: bool = False) -> Subscription:
        """Subscribe with a long queue if `is_lossless` or in lock-step, and with a short one otherwise.

        A short queue is always volatile, so that it also matches a bag player's publisher.
        """
        if is_lossless or self.settings.graph.lock_step:
            qos = make_qos_profile(LOSSLESS_QUEUE_DEPTH, is_latched=topic.is_latched)
        else:
            qos = make_qos_profile(LIVE_QUEUE_DEPTH, is_latched=False)
        return self.subscribe_with_qos(topic, qos, callback)

    def subscribe_with_qos(self, topic: Topic, qos: QoSProfile, callback: MessageCallback) -> Subscription:
        """Subscribe `callback` to typestore messages. If it raises HierposeError, the message counts as skipped."""

        def handle_data(data: bytes) -> None:
            try:
                callback(deserialize_message(data, topic.type))
            except HierposeError as error:
                self.diagnostics.count_skipped(f"Invalid message on {self.resolve_topic_name(topic.name)}: {error}")

        return self.create_subscription(import_message_class(topic.type), topic.name, handle_data, qos, raw=True)

    def subscribe_on_demand(
        self,
        topic: Topic,
        callback: MessageCallback,
        output: SerializedPublisher,
        on_demand_changed: Callable[[bool], None] = lambda _: None,
    ) -> None:
        """Subscribe to `topic` only while `output` has subscribers. `on_demand_changed` receives whether it has."""
        subscription: Subscription | None = None

        def update_subscription() -> None:
            nonlocal subscription
            self._is_suspended = not output.has_subscribers
            if self._is_suspended and subscription is not None:
                self.destroy_subscription(subscription)
                subscription = None
                on_demand_changed(False)
            elif not self._is_suspended and subscription is None:
                subscription = self.subscribe(topic, callback)
                on_demand_changed(True)

        self.create_wall_timer(SUBSCRIBER_POLL_PERIOD_S, update_subscription)

    def subscribe_to_tf(
        self,
        transform_buffer: TransformBuffer,
        *,
        predicate: Callable[[StampedTransform], bool] = lambda _: True,
        on_update: Callable[[], None] = lambda: None,
    ) -> None:
        """Add the transforms on /tf and /tf_static that satisfy `predicate` to `transform_buffer`."""

        def handle_transforms(message: Message, *, is_static: bool) -> None:
            if transforms := list(filter(predicate, transforms_from_msg(message, is_static=is_static))):
                transform_buffer.add_transforms(transforms)
                on_update()

        self.subscribe(topics.TF, lambda message: handle_transforms(message, is_static=False), is_lossless=True)
        self.subscribe(topics.TF_STATIC, lambda message: handle_transforms(message, is_static=True), is_lossless=True)

    def count_output(self, stamp: int) -> None:
        """Count a published result for the `rate` and `age` diagnostics."""
        self.diagnostics.count_output(self.get_clock().now().nanoseconds - stamp)

    def has_publishers(self, topic_name: str) -> bool:
        return bool(self.count_publishers(self.resolve_topic_name(topic_name)) > 0)

    def describe_missing_input(self, topic_name: str) -> str:
        """Return a sentence that distinguishes a topic without a publisher from one without messages."""
        resolved_name = self.resolve_topic_name(topic_name)
        if self.count_publishers(resolved_name):
            return f"No messages on {resolved_name}."
        return f"No publisher on {resolved_name}."

    def _has_source_ended(self) -> bool:
        """Return whether the player of `input.source` has exited, after which no input is expected."""
        if not self.settings.input.source:
            return False
        is_playing = ("player", self._rig_namespace) in self.get_node_names_and_namespaces()
        self._has_seen_player |= is_playing
        return self._has_seen_player and not is_playing

    def _publish_diagnostics(self) -> None:
        self.update_faults()
        now_ns = self.get_clock().now().nanoseconds
        self.diagnostics.check_clock(
            uses_sim_time=bool(self.get_parameter("use_sim_time").value),
            has_clock=now_ns > 0 or self.has_publishers(topics.CLOCK.name),
        )
        if self._is_suspended or self._has_source_ended():
            self.diagnostics.reset_output_timeout()
        status = self.diagnostics.build_status(self.get_idle_reason)
        self._diagnostics_publisher.publish(
            make_message("diagnostic_msgs/DiagnosticArray", header=make_header(now_ns, ""), status=[status])
        )


class _RosLogHandler(logging.Handler):
    """Forwards Python log records to a node's ROS logger."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity per call site.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def run_node(create_node: Callable[[], GraphNode]) -> None:
    """Spin a node until it finishes or receives SIGINT or SIGTERM. HierposeError exits with EXIT_STATUS_BAD_INPUT."""
    logging.getLogger("hierpose_ros").setLevel(logging.INFO)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # The base of rclpy's private exceptions, such as that for an invalid parameter file.
        logger.error("ROS cannot start with these arguments: %s", error)
        sys.exit(EXIT_STATUS_BAD_INPUT)
    executor = SingleThreadedExecutor()
    is_shutdown_requested = False

    def request_shutdown(*_: object) -> None:
        # Ctrl-C delivers SIGINT twice, from the terminal and from launch. A flag is idempotent and interrupts nothing.
        nonlocal is_shutdown_requested
        is_shutdown_requested = True

    try:
        node = create_node()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, request_shutdown)
        executor.add_node(node)
        node.diagnostics.reset_output_timeout()
        logger.info("Ready.")
        while not (is_shutdown_requested or node.is_finished):
            executor.spin_once(timeout_sec=SHUTDOWN_POLL_PERIOD_S)
        node.destroy_node()
    except HierposeError as error:
        logger.error("%s", error)
        sys.exit(EXIT_STATUS_BAD_INPUT)
    finally:
        with contextlib.suppress(RuntimeError):
            rclpy.shutdown()
