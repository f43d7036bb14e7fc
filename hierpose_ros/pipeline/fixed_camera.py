"""Lifting for one camera of a fixed rig, shared by the multi-camera pipeline and the `lifting` node."""

from hierpose_ros.config import Settings
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.ground.stage import GroundStage
from hierpose_ros.lifting.stage import LiftingStage
from hierpose_ros.odometry.tf_pose import find_world_frame, lookup_fixed_camera_pose
from hierpose_ros.pipeline.timing import StageTimer
from hierpose_ros.records import Feet, People2D, People3D


class FixedCameraLifter:
    """Runs the ground and lifting stages with the camera pose in `transform_buffer`, which the caller updates."""

    def __init__(self, settings: Settings, transform_buffer: TransformBuffer, timer: StageTimer | None = None) -> None:
        self._settings = settings
        self._transform_buffer = transform_buffer
        self._timer = timer or StageTimer()
        self._ground_stage = GroundStage(settings.ground)
        self._lifting = LiftingStage(settings)
        self._feet: Feet | None = None

    def reset(self) -> None:
        """Discard the ground estimate and all tracks."""
        self._ground_stage.reset()
        self._lifting.reset()
        self._feet = None

    @property
    def stature_fault(self) -> str:
        """See `StatureMonitor.fault`."""
        return self._lifting.stature_monitor.fault

    def has_pose(self, camera: Camera) -> bool:
        """Return whether TF connects `camera` to a world frame."""
        return find_world_frame(self._settings, self._transform_buffer, camera.frame) is not None

    def lift(self, people: People2D) -> People3D | None:
        """Lift `people` into the world frame. Return None if TF has no camera pose at their stamp.

        Raises HierposeError if TF does not connect the camera to a world frame.
        """
        motion = lookup_fixed_camera_pose(self._settings, self._transform_buffer, people.camera, people.stamp)
        if motion is None:
            return None
        # A still has no previous frame, so a first pass supplies the feet and its tracks are discarded.
        for pass_index in range(2 if self._settings.input.stills else 1):
            if pass_index:
                self._lifting.reset()
            with self._timer.measure("ground"):
                ground = self._ground_stage.estimate_ground(motion, self._feet)
            with self._timer.measure("lifting"):
                lifting = self._lifting.lift_people(people, motion, ground)
            self._feet = lifting.feet
        return lifting.people
