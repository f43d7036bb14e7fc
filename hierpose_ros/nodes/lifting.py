"""The `lifting` node: people_2d, camera_motion, ground -> people, feet. In a fixed rig: people_2d -> people."""

from collections.abc import Callable
from dataclasses import replace
from typing import override

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.geometry.transforms import interpolate_transforms
from hierpose_ros.io.calibration.resolver import CalibrationResolver
from hierpose_ros.lifting.stage import LiftingStage
from hierpose_ros.messages import topics
from hierpose_ros.messages.common_messages import transforms_to_msg
from hierpose_ros.messages.people_messages import (
    camera_motion_from_msg,
    feet_to_msg,
    ground_from_msg,
    people_2d_from_msg,
    people_3d_to_msg,
)
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher
from hierpose_ros.nodes.common.outputs import GraphOutputs
from hierpose_ros.nodes.common.synchronizer import MessageCache
from hierpose_ros.pipeline.fixed_camera import FixedCameraLifter
from hierpose_ros.pipeline.warm_up import warm_up_lifting
from hierpose_ros.records import CameraMotion, Ground, People2D
from hierpose_ros.utils.stamps import StampValidator, to_seconds

MAX_INPUT_AGE_S = 1.0
"""A frame is skipped if the nearest camera pose is older than this. An older ground plane is used, and reported."""
EPOCH_REPORT_DURATION_S = 10.0
"""A re-initialization of the world frame is on /diagnostics for this long."""


class LiftingNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("lifting")
        warm_up_lifting(self.settings)
        self._handler = _FixedCameraHandler(self) if self.settings.graph.camera else _MovingCameraHandler(self)

    @override
    def reset(self) -> None:
        self._handler.stage.reset()

    @override
    def get_idle_reason(self) -> str:
        return self.describe_missing_input(self._handler.get_awaited_topic().name)


class _MovingCameraHandler:
    """Lifts people with the camera pose and the ground plane that other nodes publish."""

    def __init__(self, node: GraphNode) -> None:
        self.stage = LiftingStage(node.settings)
        self._node = node
        self._outputs = GraphOutputs(node)
        self._feet_publisher = SerializedPublisher(node, topics.FEET)
        self._stamp_validator = StampValidator()
        self._motion_cache = MessageCache[CameraMotion]()
        self._ground_cache = MessageCache[Ground]()
        self._world_epoch: int | None = None
        self._epoch_change_stamp: int | None = None
        synchronizer = node.create_synchronizer(
            self._lift_people, is_complete=self._is_complete, is_ready=self._is_ready
        )
        node.subscribe(topics.PEOPLE_2D, lambda message: synchronizer.add_record(people_2d_from_msg(message)))
        node.subscribe(
            topics.CAMERA_MOTION,
            lambda message: synchronizer.add_to_cache(self._motion_cache, camera_motion_from_msg(message)),
        )
        node.subscribe(
            topics.GROUND, lambda message: synchronizer.add_to_cache(self._ground_cache, ground_from_msg(message))
        )

    def get_awaited_topic(self) -> topics.Topic:
        if self._motion_cache.latest is None:
            return topics.CAMERA_MOTION
        return topics.GROUND if self._ground_cache.latest is None else topics.PEOPLE_2D

    def _is_ready(self) -> bool:
        return self._motion_cache.latest is not None and self._ground_cache.latest is not None

    def _is_complete(self, people: People2D) -> bool:
        return self._motion_cache.covers_stamp(people.stamp) and self._ground_cache.covers_stamp(people.stamp)

    def _lift_people(self, people: People2D) -> None:
        motion = self._interpolate_motion(people.stamp)
        ground = self._ground_cache.find_nearest(people.stamp)
        if motion is None or ground is None:
            raise HierposeError(self._node.describe_missing_input(topics.CAMERA_MOTION.name))
        is_ground_stale = abs(to_seconds(people.stamp - ground.stamp)) > MAX_INPUT_AGE_S
        self._node.diagnostics.set_fault(
            "ground", self._node.describe_missing_input(topics.GROUND.name) if is_ground_stale else ""
        )
        _validate_stamp(people, self._stamp_validator, self.stage.reset)
        self._report_world_epoch(motion, people.stamp)
        result = self.stage.lift_people(people, motion, ground)
        self._node.diagnostics.set_fault("stature", self.stage.stature_monitor.fault, is_logged=True)
        self._feet_publisher.publish(feet_to_msg(result.feet))
        self._outputs.publish_people(result.people)

    def _report_world_epoch(self, motion: CameraMotion, stamp: int) -> None:
        if self._world_epoch not in (None, motion.world_epoch):
            self._epoch_change_stamp = stamp
        self._world_epoch = motion.world_epoch
        change_stamp = self._epoch_change_stamp
        is_recent = change_stamp is not None and 0 <= to_seconds(stamp - change_stamp) < EPOCH_REPORT_DURATION_S
        fault = f"The world frame '{motion.world_frame}' was re-initialized; world_epoch is {motion.world_epoch}."
        self._node.diagnostics.set_fault("world_epoch", fault if is_recent else "")

    def _interpolate_motion(self, stamp: int) -> CameraMotion | None:
        """Return the camera's motion at `stamp`, or None if no sample is within MAX_INPUT_AGE_S."""
        samples = self._motion_cache.find_bracketing(stamp)
        if not any(abs(to_seconds(sample.stamp - stamp)) <= MAX_INPUT_AGE_S for sample in samples):
            return None
        before = samples[0]
        after = samples[-1]
        if before is after or before.world_epoch != after.world_epoch:
            return after
        fraction = (stamp - before.stamp) / (after.stamp - before.stamp)
        world_from_camera = interpolate_transforms(before.world_from_camera, after.world_from_camera, fraction)
        covariance = before.covariance + fraction * (after.covariance - before.covariance)
        return replace(after, world_from_camera=world_from_camera, covariance=covariance)


class _FixedCameraHandler:
    """Lifts people for one camera of a rig. Its pose is the calibration's, which is published on TF, or else TF's."""

    def __init__(self, node: GraphNode) -> None:
        transform_buffer = TransformBuffer()
        self.stage = FixedCameraLifter(node.settings, transform_buffer)
        self._node = node
        self._people_publisher = SerializedPublisher(node, topics.PEOPLE)
        self._stamp_validator = StampValidator()
        synchronizer = node.create_synchronizer(self._lift_people, is_complete=self._has_camera_pose)
        node.subscribe(topics.PEOPLE_2D, lambda message: synchronizer.add_record(people_2d_from_msg(message)))
        if transform := CalibrationResolver.for_node(node.settings).get_rig_transform(node.settings.graph.camera):
            transform_buffer.add_transforms([transform])
            SerializedPublisher(node, topics.TF_STATIC).publish(transforms_to_msg([transform]))
        else:
            node.subscribe_to_tf(transform_buffer, on_update=synchronizer.process_pending)

    def get_awaited_topic(self) -> topics.Topic:
        return topics.PEOPLE_2D

    def _has_camera_pose(self, people: People2D) -> bool:
        return self.stage.has_pose(people.camera)

    def _lift_people(self, people: People2D) -> None:
        _validate_stamp(people, self._stamp_validator, self.stage.reset)
        people_3d = self.stage.lift(people)
        if people_3d is None:
            raise HierposeError(f"TF has no pose for '{people.camera.frame}' at the image's stamp.")
        self._node.diagnostics.set_fault("stature", self.stage.stature_fault, is_logged=True)
        self._people_publisher.publish(people_3d_to_msg(people_3d))
        self._node.count_output(people.stamp)


def _validate_stamp(people: People2D, validator: StampValidator, reset: Callable[[], None]) -> None:
    if not validator.accept_stamp(people.stamp, reset, people.camera):
        raise HierposeError("people_2d has a repeated or out-of-order stamp. Run one pose2d node per camera.")
