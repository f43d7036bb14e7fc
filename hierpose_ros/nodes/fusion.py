"""The `fusion` node: NAME/people of each camera -> people."""

import time
from collections import deque
from functools import partial
from typing import override

from hierpose_ros.config import MAX_CAMERAS
from hierpose_ros.errors import HierposeError
from hierpose_ros.fusion.stage import MAX_VIEW_AGE_S, FusionStage
from hierpose_ros.io.calibration.resolver import CalibrationResolver
from hierpose_ros.messages import topics
from hierpose_ros.messages.common_messages import get_stamp
from hierpose_ros.messages.people_messages import people_3d_from_msg
from hierpose_ros.messages.typestore import Message
from hierpose_ros.nodes.common.base import GraphNode, generate_first_id
from hierpose_ros.nodes.common.liveness import CameraLivenessMonitor
from hierpose_ros.nodes.common.outputs import GraphOutputs
from hierpose_ros.pipeline.warm_up import warm_up_fusion
from hierpose_ros.records import People3D
from hierpose_ros.utils.stamps import MAX_TRIGGER_SKEW_NS, to_seconds

MAX_PENDING_VIEWS = 500


class FusionNode(GraphNode):
    """Steps once per view of the reference camera, with the views that the other cameras captured up to that time.

    In lock-step the reference is the first camera. Live, the liveness monitor elects it.
    """

    def __init__(self) -> None:
        super().__init__("fusion")
        resolver = CalibrationResolver(self.settings.input)
        self._camera_names = list(self.settings.graph.cameras or resolver.camera_names)
        if not 0 < len(self._camera_names) <= MAX_CAMERAS:
            raise HierposeError(
                f"Fusion needs 1 to {MAX_CAMERAS} cameras; found {len(self._camera_names)}. "
                "Set input.calibration or graph.cameras."
            )
        warm_up_fusion(self.settings)
        self._time_offsets_ns = resolver.get_time_offsets_ns(self._camera_names)
        self._stage = FusionStage(self.settings, self._time_offsets_ns, first_id=generate_first_id())
        self._outputs = GraphOutputs(self)
        self._liveness = CameraLivenessMonitor(self._camera_names)
        self._pending_views: deque[People3D] = deque(maxlen=MAX_PENDING_VIEWS)
        self._expected_stamps: dict[str, int] = {}
        """In lock-step, by camera: the stamp of the last played frame, until its view arrives."""
        self._synchronizer = self.create_synchronizer(self._fuse_views, is_complete=self._is_complete)
        for name in self._camera_names:
            self.subscribe(topics.PEOPLE.for_camera(name), partial(self._handle_view, name))
        if self.settings.graph.lock_step:
            self.subscribe(topics.PLAYED, self._handle_played_frame)

    @override
    def reset(self) -> None:
        self._stage.reset()

    @override
    def get_idle_reason(self) -> str:
        return " ".join(map(self._describe_missing_views, self._camera_names))

    @override
    def update_faults(self) -> None:
        monitor = self._stage.camera_monitor
        stage_faults = self._stage.clothing_filter.faults | monitor.suspicions | monitor.faults
        faults = {}
        if not (self.settings.graph.lock_step or self.diagnostics.is_output_stale):
            now_s = time.monotonic()
            # If every camera has stopped, the source may have ended. Otherwise the stale output reports it.
            if (inactive_names := self._liveness.get_inactive_cameras(now_s)) != self._camera_names:
                for name in inactive_names:
                    faults[name] = f"{name} is not fused. {self._describe_missing_views(name)}"
            for name, lead_s in self._liveness.get_unsynchronized_cameras(now_s).items():
                faults[name] = (
                    f"{name} is not fused: its stamps are {abs(lead_s):.1f} s {'ahead of' if lead_s > 0 else 'behind'} "
                    "the other cameras'. Synchronize the clocks by NTP or PTP, and check for an overloaded computer."
                )
        for name in self._camera_names:
            self.diagnostics.set_fault(f"camera {name}", faults.get(name, ""))
            self.diagnostics.set_fault(f"consistency {name}", stage_faults.get(name, ""), is_logged=True)

    def _describe_missing_views(self, camera_name: str) -> str:
        return self.describe_missing_input(topics.PEOPLE.for_camera(camera_name).name)

    def _handle_played_frame(self, message: Message) -> None:
        self._expected_stamps[message.header.frame_id] = get_stamp(message)

    def _handle_view(self, camera_name: str, message: Message) -> None:
        view = people_3d_from_msg(message)
        if len(view.views) != 1 or view.camera_name != camera_name:
            raise HierposeError(f"expected one view, from '{camera_name}'. Set graph.camera on that camera's nodes.")
        if self._expected_stamps.get(camera_name) == view.stamp:
            del self._expected_stamps[camera_name]
        self._pending_views.append(view)
        is_reference = self._liveness.record_view(camera_name, self._get_rig_stamp(view), time.monotonic())
        if self.settings.graph.lock_step:
            is_reference = camera_name == self._camera_names[0]
        if is_reference:
            self._synchronizer.add_record(view)
        else:
            self._synchronizer.process_pending()

    def _get_rig_stamp(self, view: People3D) -> int:
        """Return the view's stamp on the first camera's clock."""
        return view.stamp + self._time_offsets_ns[view.camera_name]

    def _is_complete(self, reference_view: People3D) -> bool:
        if self.settings.graph.lock_step:
            return not self._expected_stamps
        return self._liveness.is_complete(self._get_rig_stamp(reference_view), time.monotonic())

    def _fuse_views(self, reference_view: People3D) -> None:
        stamp = self._get_rig_stamp(reference_view)
        due_views = []
        for _ in range(len(self._pending_views)):
            view = self._pending_views.popleft()
            lead_ns = self._get_rig_stamp(view) - stamp
            if lead_ns < MAX_TRIGGER_SKEW_NS:
                due_views.append(view)
                if to_seconds(-lead_ns) >= MAX_VIEW_AGE_S:
                    self.diagnostics.count_dropped()  # The stage will not fuse it.
            elif to_seconds(lead_ns) < MAX_VIEW_AGE_S:
                self._pending_views.append(view)
        due_views.sort(key=lambda view: self._camera_names.index(view.camera_name))
        if (people := self._stage.fuse_views(stamp, due_views)) is not None:
            self._outputs.publish_people(people)
