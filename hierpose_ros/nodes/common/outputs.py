"""The public interface of either rig's last node: the people in every message format, and the reset service."""

from std_srvs.srv import Trigger

from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.lifting.target_frame import transform_to_target_frame
from hierpose_ros.messages import standard_messages, topics
from hierpose_ros.messages.common_messages import transforms_to_msg
from hierpose_ros.messages.people_messages import people_3d_to_msg
from hierpose_ros.messages.typestore import make_message
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher
from hierpose_ros.records import People3D


class GraphOutputs:
    def __init__(self, node: GraphNode) -> None:
        self._node = node
        self._people_publisher = SerializedPublisher(node, topics.PEOPLE)
        self._tf_publisher = SerializedPublisher(node, topics.TF)
        self._on_demand_converters = {
            SerializedPublisher(node, topics.POSES): standard_messages.people_to_pose_array_msg,
            SerializedPublisher(node, topics.CLOUD): standard_messages.people_to_cloud_msg,
            SerializedPublisher(node, topics.CLEARING): standard_messages.make_clearing_cloud_msg,
        }
        self._reset_publisher = SerializedPublisher(node, topics.RESETS)
        node.create_service(Trigger, "reset", self._handle_reset)
        self._transform_buffer = TransformBuffer()
        if node.settings.graph.target_frame:
            node.subscribe_to_tf(self._transform_buffer)

    def publish_people(self, people: People3D) -> None:
        """Publish `people` in the target frame."""
        settings = self._node.settings.graph
        people = transform_to_target_frame(people, settings.target_frame, self._transform_buffer)
        # TF goes first: on receiving `people`, a subscriber may look up a body frame, or shut the graph down.
        if settings.body_frames and people.people:
            self._tf_publisher.publish(transforms_to_msg(standard_messages.compute_body_transforms(people)))
        self._people_publisher.publish(people_3d_to_msg(people))
        for publisher, convert in self._on_demand_converters.items():
            if publisher.has_subscribers:
                publisher.publish(convert(people))
        self._node.count_output(people.stamp)

    def _handle_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._reset_publisher.publish(make_message("std_msgs/Empty"))
        response.success = True
        response.message = "Every node resets its tracks, odometry and ground plane."
        return response
