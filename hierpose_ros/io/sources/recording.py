"""The interface between the format readers and CameraSource."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.io.calibration.resolver import CameraIdentity
from hierpose_ros.io.sources.frame_numbering import FrameNumbering
from hierpose_ros.utils.arrays import Array


@dataclass(frozen=True)
class ReaderOptions:
    """The settings that affect how an input is opened."""

    camera_topic: str = ""
    """NAME=TOPIC or TOPIC of the camera in a bag. May be empty if the bag has one camera."""
    odometry_topic: str = ""
    """An Odometry topic to read as TF."""
    has_calibration_file: bool = False
    """If true, the input's own calibration may be missing."""
    is_stills: bool = False
    """If true, file names imply no timing."""


@dataclass(frozen=True)
class RawFrame:
    """A frame as stored in the input, before its camera and stamp are resolved."""

    index: int
    """Starts at 0, and has gaps where frames are missing."""
    image: Array | None = None
    """(height, width, 3) BGR bytes."""
    keypoints: Array | None = None
    """(N, 17, 3): x, y and score of the COCO joints."""
    stamp: int | None = None
    camera: Camera | None = None
    """The input's own calibration."""
    frame_id: str = ""
    transforms: tuple[StampedTransform, ...] = ()
    """The TF recorded since the previous frame."""


@dataclass(frozen=True)
class Recording:
    """One camera's data in any format."""

    format_name: str
    read_frames: Callable[[], Iterator[RawFrame]]
    """Starts from the first frame on every call."""
    frame_count: int
    """For a video, the container's estimate."""
    identity: CameraIdentity
    fps: float | None = None
    """The format's frame rate, used for frames without a stamp."""
    camera_height_m: float | None = None
    numbering: FrameNumbering | None = None
    """For frames that are identified by name."""
    keypoint_sample: Array | None = None
    """(N, 17, 3): people from all over a recording of keypoints."""
    is_truncated: bool = False
    """The recording was not closed, so frames may be missing at its end."""
    read_poses: Callable[[], Array] | None = None
    """Reads (T, 4, 4) `world_from_camera`, by frame index, from the recording's GPS/IMU data."""
