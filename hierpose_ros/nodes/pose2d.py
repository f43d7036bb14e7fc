"""The `pose2d` node: image -> people_2d."""

from typing import override

from hierpose_ros.geometry.camera import DEFAULT_CAMERA_NAME
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.io.masks import read_masks
from hierpose_ros.messages import topics
from hierpose_ros.messages.people_messages import people_2d_to_msg
from hierpose_ros.nodes.common.base import GraphNode, SerializedPublisher, generate_first_id
from hierpose_ros.nodes.common.camera_input import CameraInput
from hierpose_ros.nodes.common.subscriptions import EncodedImage
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.pose2d.stage import CROWD_WARNING, Pose2DStage


class Pose2DNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("pose2d")
        self._people_publisher = SerializedPublisher(self, topics.PEOPLE_2D)
        synchronizer = self.create_synchronizer(self._track_people, is_ready=lambda: self._camera_input.is_calibrated)
        self._camera_input: CameraInput = CameraInput(self, synchronizer.add_record, synchronizer.process_pending)

        self._transform_buffer = TransformBuffer()
        if self.settings.pose2d.rotation is None:
            self.subscribe_to_tf(self._transform_buffer)

        graph = self.settings.graph
        self._inference = PoseInference(self.settings.pose2d, process_count=len(graph.cameras) or 1)
        self._inference.warm_up()
        possible_names = [self._camera_input.assigned_name or DEFAULT_CAMERA_NAME]
        self._masks = read_masks(self.settings.pose2d.masks, possible_names + self._camera_input.resolver.camera_names)
        self._stage: Pose2DStage | None = None
        """Created at the first frame, which determines the camera's name and so its mask."""

    @override
    def reset(self) -> None:
        if self._stage is not None:
            self._stage.reset()

    @override
    def get_idle_reason(self) -> str:
        return self._camera_input.get_idle_reason()

    def _track_people(self, image: EncodedImage) -> None:
        frame = self._camera_input.decode_frame(image)
        if self._stage is None:
            self._stage = Pose2DStage(
                self.settings,
                self._inference,
                self._transform_buffer,
                self._masks.get(frame.camera.name),
                first_id=generate_first_id(),
                is_live=not self.settings.graph.lock_step,
                is_synchronized=len(self.settings.graph.cameras) > 1,
            )
        self._people_publisher.publish(people_2d_to_msg(self._stage.track_people(frame)))
        self.diagnostics.set_fault("crowd", CROWD_WARNING if self._stage.omitted_count else "")
        self.count_output(frame.stamp)
