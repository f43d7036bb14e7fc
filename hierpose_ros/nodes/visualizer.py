"""The `visualizer` node: people -> markers."""

from typing import override

from hierpose_ros.messages import topics
from hierpose_ros.messages.markers import MarkerBuilder
from hierpose_ros.messages.people_messages import people_3d_from_msg
from hierpose_ros.messages.typestore import Message
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher


class VisualizerNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("visualizer")
        self._marker_publisher = SerializedPublisher(self, topics.MARKERS)
        self._marker_builder = MarkerBuilder()
        self.subscribe_on_demand(topics.PEOPLE, self._publish_markers, self._marker_publisher)

    @override
    def get_idle_reason(self) -> str:
        return self.describe_missing_input(topics.PEOPLE.name)

    def _publish_markers(self, message: Message) -> None:
        people = people_3d_from_msg(message)
        self._marker_publisher.publish(self._marker_builder.build_markers(people))
        self.count_output(people.stamp)
