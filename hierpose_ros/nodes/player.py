"""The `player` node: any source -> image, camera_info, /tf, /tf_static, /clock."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import override

from rclpy.duration import Duration

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource, parse_source_paths
from hierpose_ros.io.writers.bag import FrameMessageEncoder
from hierpose_ros.messages import topics
from hierpose_ros.messages.common_messages import get_stamp, make_header, time_to_msg
from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.nodes.bringup.wiring import PROCESSING_NODES
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher
from hierpose_ros.nodes.common.subscriptions import resolve_camera_topics
from hierpose_ros.pipeline.front_end import FrameValidator
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds, to_seconds

logger = logging.getLogger(__name__)

DISCOVERY_DELAY_S = 1.0
"""From when every node is ready until the first frame, for DDS to match their endpoints."""
RESULT_TIMEOUT_S = 20.0
MAX_FRAME_INTERVAL_S = 20.0
"""A longer gap in the source is shortened to this."""
MAX_LAG_S = 1.0
"""Playback that has fallen behind catches up by at most this."""
MIN_TIMER_PERIOD_S = 1e-4
MAX_TIMER_PERIOD_S = 0.25
ACKNOWLEDGMENT_TIMEOUT_S = 1


class PlayerNode(GraphNode):
    """Plays a source at its own rate or in lock-step. In both modes it waits for the first frame's result."""

    def __init__(self) -> None:
        super().__init__("player")
        if not self.settings.input.source:
            raise HierposeError("input.source is empty. Set it to a sequence, a video or a bag for the player.")
        source = MultiCameraSource(parse_source_paths(self.settings.input.source), self.settings)
        if any(camera.first_frame.image is None for camera in source.sources):
            raise HierposeError(f"{source.paths[0]} has keypoints but no images to play. Use `hierpose run`.")
        self._encoder = FrameMessageEncoder(is_rig=source.is_rig)
        self._frame_sets = _iterate_valid_frame_sets(source, self.settings)
        self._next_frame_set = next(self._frame_sets, None)
        self._played_count = 0
        self._awaited_stamp: int | None = None
        """The stamp of the last frame set, until its result arrives or times out."""
        self._last_publish_time_s = 0.0
        self._next_publish_time_s = 0.0

        self._publishers_by_topic = {
            topic: SerializedPublisher(self, topic) for topic in (topics.TF, topics.TF_STATIC, topics.CLOCK)
        }
        self._image_publishers = [
            self._create_camera_publishers(name if source.is_rig else "") for name in source.camera_names
        ]
        is_lock_step_rig = source.is_rig and self.settings.graph.lock_step
        self._played_publisher = SerializedPublisher(self, topics.PLAYED) if is_lock_step_rig else None
        self._ready_nodes: set[str] = set()
        self._result_subscription = self.subscribe(topics.PEOPLE, self._handle_result)
        self._diagnostics_subscription = self.subscribe(topics.DIAGNOSTICS, self._handle_diagnostics)
        self._timer = self.create_wall_timer(MAX_TIMER_PERIOD_S, self._advance_playback)
        source.log_sources()

    @override
    def get_idle_reason(self) -> str:
        topic_names = [image.publisher.topic_name for image in self._image_publishers if not image.has_subscribers]
        return f"No subscriber on {', '.join(topic_names)}." if topic_names else "Waiting for the other nodes."

    def _create_camera_publishers(self, camera_name: str) -> SerializedPublisher:
        """Create a camera's image and CameraInfo publishers, and return the former."""
        resolved_names = resolve_camera_topics(self, camera_name)
        for topic, name in zip((topics.IMAGE, topics.CAMERA_INFO), resolved_names, strict=True):
            # In lock-step the topics are latched, so that a node that starts late loses no frame.
            resolved_topic = replace(topic, name=name, is_latched=self.settings.graph.lock_step)
            self._publishers_by_topic[topic.for_camera(camera_name)] = SerializedPublisher(self, resolved_topic)
        return self._publishers_by_topic[topics.IMAGE.for_camera(camera_name)]

    def _handle_diagnostics(self, message: Message) -> None:
        self._ready_nodes.update(status.name for status in message.status)

    def _handle_result(self, message: Message) -> None:
        if get_stamp(message) == self._awaited_stamp:
            self._awaited_stamp = None
            if self._played_count == 1:
                # The first frame's latency includes compilation, so the schedule starts at its result.
                self._next_publish_time_s += time.monotonic() - self._last_publish_time_s
            self._advance_playback()

    def _advance_playback(self) -> None:
        """Play the next frame set if it is due, and schedule the next call."""
        now_s = time.monotonic()
        if self._played_count == 0 and not self._is_graph_ready():
            self._next_publish_time_s = now_s + DISCOVERY_DELAY_S
        if self._is_awaiting_result() and now_s - self._last_publish_time_s >= RESULT_TIMEOUT_S:
            logger.warning(
                "No result for frame %d within %.0f s; continuing. See /diagnostics.",
                self._played_count - 1,
                RESULT_TIMEOUT_S,
            )
            self._awaited_stamp = None
            self._next_publish_time_s = now_s
        if not self._is_awaiting_result() and now_s >= self._next_publish_time_s:
            if self._next_frame_set is None:
                self._finish_playback()
            else:
                self._play_frame_set(self._next_frame_set, now_s)

        delay_s = MAX_TIMER_PERIOD_S if self._is_awaiting_result() else self._next_publish_time_s - time.monotonic()
        self._timer.timer_period_ns = to_nanoseconds(min(max(delay_s, MIN_TIMER_PERIOD_S), MAX_TIMER_PERIOD_S))
        self._timer.reset()

    def _is_graph_ready(self) -> bool:
        """Return whether the images have a subscriber, and every node has reported, which it does once initialized."""
        prefix = self.get_namespace().rstrip("/") + "/"
        node_names = [
            f"{namespace.rstrip('/')}/{name}"
            for name, namespace in self.get_node_names_and_namespaces()
            if name in PROCESSING_NODES
        ]
        are_nodes_ready = all(name.lstrip("/") in self._ready_nodes for name in node_names if name.startswith(prefix))
        return are_nodes_ready and any(publisher.has_subscribers for publisher in self._image_publishers)

    def _is_awaiting_result(self) -> bool:
        if self._awaited_stamp is None:
            return False
        return self.settings.graph.lock_step or (self._played_count == 1 and self.has_publishers(topics.PEOPLE.name))

    def _play_frame_set(self, frame_set: list[Frame], now_s: float) -> None:
        if self._played_count == 1:
            self.destroy_subscription(self._diagnostics_subscription)
            if not self.settings.graph.lock_step:
                self.destroy_subscription(self._result_subscription)
        self._publish_frame_set(frame_set)
        self._played_count += 1
        self._awaited_stamp = frame_set[0].stamp
        self._last_publish_time_s = now_s
        self._next_frame_set = next(self._frame_sets, None)
        if self._next_frame_set is not None and not self.settings.graph.lock_step:
            interval_s = min(
                max(to_seconds(self._next_frame_set[0].stamp - frame_set[0].stamp), 0), MAX_FRAME_INTERVAL_S
            )
            self._next_publish_time_s = max(self._next_publish_time_s, now_s - MAX_LAG_S) + interval_s

    def _publish_frame_set(self, frame_set: list[Frame]) -> None:
        clock = make_message("rosgraph_msgs/Clock", clock=time_to_msg(frame_set[0].stamp))
        self._publishers_by_topic[topics.CLOCK].publish(clock)
        if self._played_publisher is not None:
            for frame in frame_set:
                header = make_header(frame.stamp, frame.camera.name)
                self._played_publisher.publish(make_message("sensor_msgs/TimeReference", header=header))
        for frame in frame_set:
            for topic, message in self._encoder.encode_frame(frame):
                self._publishers_by_topic[topic].publish(message)
        self.diagnostics.count_output(age_ns=0)

    def _finish_playback(self) -> None:
        for image_publisher in self._image_publishers:
            image_publisher.publisher.wait_for_all_acked(Duration(seconds=ACKNOWLEDGMENT_TIMEOUT_S))
        logger.info("Played %d frames.", self._played_count)
        self.is_finished = True


def _iterate_valid_frame_sets(source: MultiCameraSource, settings: Settings) -> Iterator[list[Frame]]:
    """Yield the frame sets without the frames that the nodes would skip, whose results the player would wait for.

    The transforms of omitted frames move to the next frame that is played.
    """
    validators = {name: FrameValidator(settings, lambda: None, logs_faults=True) for name in source.camera_names}
    pending_transforms: tuple[StampedTransform, ...] = ()
    for frame_set in source:
        pending_transforms += tuple(transform for frame in frame_set for transform in frame.transforms)
        valid_frames = [frame for frame in frame_set if validators[frame.camera.name].accept_frame(frame)]
        if valid_frames and valid_frames[0] is frame_set[0]:
            other_frames = [replace(frame, transforms=()) for frame in valid_frames[1:]]
            yield [replace(valid_frames[0], transforms=pending_transforms), *other_frames]
            pending_transforms = ()
