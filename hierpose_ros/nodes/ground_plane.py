"""The `ground_plane` node: camera_motion, feet -> ground."""

from typing import override

from hierpose_ros.ground.stage import GroundStage
from hierpose_ros.messages import topics
from hierpose_ros.messages.people_messages import camera_motion_from_msg, feet_from_msg, ground_to_msg
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher
from hierpose_ros.nodes.common.synchronizer import MessageCache
from hierpose_ros.records import CameraMotion, Feet
from hierpose_ros.utils.stamps import StampValidator


class GroundNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("ground_plane")
        self._ground_publisher = SerializedPublisher(self, topics.GROUND)
        self._stage = GroundStage(self.settings.ground)
        self._stamp_validator = StampValidator()
        self._feet_cache = MessageCache[Feet]()
        self._consumed_feet: Feet | None = None
        """The last measurement given to the stage, which must not receive it twice."""
        synchronizer = self.create_synchronizer(self._estimate_ground, is_complete=self._is_complete)
        self.subscribe(topics.CAMERA_MOTION, lambda message: synchronizer.add_record(camera_motion_from_msg(message)))
        self.subscribe(topics.FEET, lambda message: synchronizer.add_to_cache(self._feet_cache, feet_from_msg(message)))

    @override
    def reset(self) -> None:
        self._stage.reset()
        self._consumed_feet = self._feet_cache.latest

    @override
    def get_idle_reason(self) -> str:
        return self.describe_missing_input(topics.CAMERA_MOTION.name)

    def _is_complete(self, _: CameraMotion) -> bool:
        """In lock-step, wait for the previous frame's feet. Live, use whichever have arrived."""
        previous_stamp = self._stamp_validator.latest_stamp
        if not self.settings.graph.lock_step or previous_stamp is None:
            return True
        return self._feet_cache.covers_stamp(previous_stamp)

    def _estimate_ground(self, motion: CameraMotion) -> None:
        if not self._stamp_validator.accept_stamp(motion.stamp, self.reset):
            return
        feet = self._feet_cache.find_nearest(motion.stamp)
        ground = self._stage.estimate_ground(motion, None if feet is self._consumed_feet else feet)
        self._consumed_feet = feet
        self._ground_publisher.publish(ground_to_msg(ground))
        self.count_output(motion.stamp)
