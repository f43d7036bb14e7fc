"""people.mcap: people, markers, overlay, TF and CameraInfo, for RViz and Foxglove."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.io.writers.bag import BagWriter, FrameMessageEncoder
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import image_to_msg
from hierpose_ros.messages.markers import MarkerBuilder
from hierpose_ros.messages.people_messages import people_3d_to_msg
from hierpose_ros.records import Frame, People3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.viz.overlay import render_overlay

_OVERLAY_LONGEST_SIDE_PX = 480


class PeopleMcapWriter:
    """Writes a single MCAP file, which appears at `path` on `close`."""

    def __init__(self, path: Path, *, is_rig: bool) -> None:
        self._path = path
        self._bag_directory = path.with_suffix("")
        self._bag = BagWriter(self._bag_directory, compress=True)
        self._encoder = FrameMessageEncoder(is_rig=is_rig)
        self._transform_buffer = TransformBuffer()
        self._marker_builder = MarkerBuilder()

    def write(self, frames: Sequence[Frame], people: People3D | None) -> None:
        """Write one frame set. For a skipped one, `people` is None and only TF and CameraInfo are written."""
        stamp = frames[0].stamp
        for frame in frames:
            self._transform_buffer.add_transforms(frame.transforms)
            if people is not None:
                frame = self._add_odometry_transform(frame, people)
            for topic, message in self._encoder.encode_frame(frame, include_image=False):
                self._bag.write(topic, stamp, message)
        if people is not None:
            self._bag.write(topics.PEOPLE, stamp, people_3d_to_msg(people))
            self._bag.write(topics.MARKERS, stamp, self._marker_builder.build_markers(people))
            overlay = _render_skeletons(people)
            self._bag.write(topics.OVERLAY, stamp, image_to_msg(overlay, stamp, frames[0].camera.frame))

    def close(self) -> None:
        self._bag.close()
        next(self._bag_directory.glob("*.mcap")).rename(self._path)
        shutil.rmtree(self._bag_directory)

    def _add_odometry_transform(self, frame: Frame, people: People3D) -> Frame:
        """Append the estimated camera pose, unless the input's TF connects the camera to the world frame."""
        if self._transform_buffer.are_connected(people.frame_id, frame.camera.frame):
            return frame
        transform = self._transform_buffer.compute_root_transform(
            people.frame_id, frame.camera.frame, people.views[0].world_from_camera, frame.stamp
        )
        return frame if transform is None else replace(frame, transforms=(*frame.transforms, transform))


def _render_skeletons(people: People3D) -> Array:
    """Render the first view's skeletons on black, so that the file stays small and contains no camera image."""
    view = people.views[0]
    camera = view.people.camera
    scale = _OVERLAY_LONGEST_SIDE_PX / max(camera.width, camera.height)
    return render_overlay(None, people, view, (round(scale * camera.width), round(scale * camera.height)))
