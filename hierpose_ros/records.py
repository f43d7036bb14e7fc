"""The immutable records that the stages exchange. Units are meters, radians and pixels; stamps are nanoseconds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.blind_images import has_contrast, make_thumbnail

DEFAULT_CAMERA_HEIGHT_M = 1.5
"""The initial estimate of an unknown camera height, between a robot's and a car's."""
ASSUMED_LEVEL_FRAME = "assumed_level_mount"
"""A TF child of a camera whose height is known and whose tilt is not: its level orientation on TF is only assumed."""


MIN_VISIBLE_SCORE = 0.3
"""See `Person2D.scores`."""
MAX_HIDDEN_SCORE = 0.95 * MIN_VISIBLE_SCORE


@dataclass(frozen=True)
class Frame:
    """One camera's input at one stamp: an image, or externally detected keypoints. An unreadable frame has neither."""

    stamp: int
    camera: Camera
    image: Array | None = None
    """(height, width, 3) uint8 BGR."""
    keypoints: Array | None = None
    """(N, 17, 3): x, y and score of the COCO keypoints."""
    transforms: tuple[StampedTransform, ...] = ()
    """The TF transforms received since the previous frame."""

    @cached_property
    def thumbnail(self) -> Array:
        """A small grayscale sample of `image`. Empty without one."""
        return np.zeros((0, 0), np.uint8) if self.image is None else make_thumbnail(self.image)

    @cached_property
    def is_blank(self) -> bool:
        """Whether the frame is unreadable or has no contrast, so that it is no evidence that the scene is empty."""
        if self.image is None:
            return self.keypoints is None
        return not has_contrast(self.thumbnail)


@dataclass(frozen=True)
class Person2D:
    """One 2D track in one frame."""

    id: int
    confidence: float
    observed: bool
    """False while the track coasts through an occlusion. `box` and `keypoints` are then predictions."""
    box: Array
    """x1, y1, x2, y2."""
    keypoints: Array
    """(17, 2)."""
    scores: Array
    """(17,): inversely proportional to a keypoint's sigma, up to 1. Under MIN_VISIBLE_SCORE the keypoint is hidden and
    was inferred; at zero it was not located, or the keypoint network did not run on this person in this frame."""
    clothing: Array
    """The appearance descriptor: a unit vector, compared by cosine similarity. Empty for keypoint input."""
    depth_rank: int = 0
    """The rank of the neck's depth according to the depth network, from 1 for the nearest. Zero without one."""


@dataclass(frozen=True)
class People2D:
    """The output of pose2d for one frame."""

    stamp: int
    camera: Camera
    people: tuple[Person2D, ...]


@dataclass(frozen=True)
class Mounting:
    """Prior knowledge of the camera's tilt and height relative to the ground."""

    up: Array = field(default_factory=lambda: np.array([0.0, -1.0, 0.0]))
    """The initial estimate of the ground normal, in the optical frame. The default is a level camera."""
    height: float | None = None
    """None if unknown."""
    is_tilt_known: bool = False
    """Whether `up` comes from TF or `ground.camera_pitch`. People then refine it only by the ground's slope."""

    @classmethod
    def for_level_camera(cls, rotation_deg: int | None, height: float | None = None) -> Self:
        """Return the mounting of a level camera whose image `rotation_deg` clockwise turns upright."""
        angle = np.radians(rotation_deg or 0)
        return cls(np.array([-np.sin(angle), -np.cos(angle), 0.0]).round() + 0.0, height)

    def apply_pitch(self, pitch_deg: float | None) -> Self:
        """Return this level mounting pitched down by `pitch_deg`, which makes its tilt known. None changes nothing."""
        if pitch_deg is None:
            return self
        pitch = np.radians(pitch_deg)
        return type(self)(np.cos(pitch) * self.up - (0, 0, np.sin(pitch)), self.height, is_tilt_known=True)

    @property
    def height_or_default(self) -> float:
        return self.height or DEFAULT_CAMERA_HEIGHT_M


@dataclass(frozen=True)
class RoadPoints:
    """Candidate points on the road surface, in the optical frame. The unit of length is the camera's height."""

    rays: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3), with z = 1."""
    inverse_depths: Array = field(default_factory=lambda: np.zeros(0))
    """(N,)."""
    sigmas: Array = field(default_factory=lambda: np.zeros(0))
    """(N,): the standard deviations of `inverse_depths`."""


@dataclass(frozen=True)
class CameraMotion:
    """The camera's pose at one stamp, with the odometry's road measurements if it moves."""

    stamp: int
    camera_frame: str
    world_frame: str
    world_from_camera: Array
    """(4, 4), from the optical frame."""
    world_epoch: int = 0
    """Changes when the world frame is re-initialized. Positions from different epochs are not comparable."""
    covariance: Array = field(default_factory=lambda: np.zeros((6, 6)))
    """(6, 6): the sum of the covariances of all steps since the first frame, for position and rotation in the world's
    axes. The difference between two frames is the covariance of the motion between them."""
    mounting: Mounting = field(default_factory=Mounting)
    unit_epoch: int = 0
    """Changes when visual odometry starts a new map, and measures the road anew."""
    road: RoadPoints = field(default_factory=RoadPoints)


@dataclass(frozen=True)
class Ground:
    """The output of the ground stage: the ground plane and the metric scale."""

    stamp: int
    camera_frame: str
    plane: Plane
    """In the optical frame. Its normal points up, so its offset is the camera's height."""
    scale_source: str
    """The source of metric scale. Empty until there is one; `plane` is then only the initial estimate."""
    metres_per_unit: float | None = None
    """The length of the odometry's unit during `unit_epoch`. None if unknown."""
    unit_epoch: int = 0


@dataclass(frozen=True)
class Feet:
    """The ground contacts of N people, in the optical frame and in units of each person's stature.

    They are measured from rays and apparent sizes only, so they are independent of the ground estimate they update.
    """

    stamp: int
    camera_frame: str
    ids: Array
    """(N,)."""
    contacts: Array
    """(N, 3): the vector from the camera to the ground under each person."""
    range_sigmas: Array
    """(N,): the relative standard deviation of that vector's length."""
    height_sigmas: Array
    """(N,): the standard deviation of its vertical component."""
    ups: Array
    """(N, 3): the vertical direction, estimated from each person's pose."""
    up_sigmas: Array
    """(N,): the angular standard deviations of `ups`."""


@dataclass(frozen=True)
class Person3D:
    """One 3D track in one frame, in the world frame."""

    id: int
    confidence: float
    observed: bool
    """False while the track coasts through an occlusion."""
    position: Array
    """(3,): the mid-hip."""
    position_covariance: Array
    """(3, 3)."""
    velocity: Array
    """(3,), in meters per second."""
    velocity_covariance: Array
    """(3, 3)."""
    heading: float
    """The torso's yaw: counterclockwise about the up axis, from the world's x axis."""
    height: float
    """The stature."""
    joints: Array
    """(17, 3)."""
    joint_covariances: Array
    """(17, 3, 3), relative to `position`."""
    boxes: dict[str, Array]
    """x1, y1, x2, y2 of the whole body, by camera name."""

    @property
    def joint_sigma(self) -> Array:
        """(17,): each joint's RMS standard deviation over the three axes."""
        return np.sqrt(np.einsum("jii->j", self.joint_covariances) / 3)


@dataclass(frozen=True)
class View:
    """The pose and the 2D tracks of one camera that contributed to a result."""

    world_from_camera: Array
    people: People2D


@dataclass(frozen=True)
class People3D:
    """The output of lifting or fusion for one stamp."""

    stamp: int
    frame_id: str
    people: tuple[Person3D, ...]
    views: tuple[View, ...]
    ground: Plane | None
    """In the world frame. None while unknown."""
    world_epoch: int = 0
    """Changes when the world frame is re-initialized."""

    @property
    def camera_name(self) -> str:
        """The name of the first view's camera."""
        return self.views[0].people.camera.name

    @property
    def up(self) -> Array:
        """The ground normal, or the z axis while the ground is unknown."""
        return np.array([0.0, 0.0, 1.0]) if self.ground is None else self.ground.normal

    def get_joint_visibility(self, person: Person3D) -> Array:
        """Return (17,): whether some camera measured each joint of `person` in this frame, as against inferred it."""
        is_visible = np.zeros(len(person.joints), bool)
        for view in self.views:
            if (box := person.boxes.get(view.people.camera.name)) is not None:
                # A person's box is that of their 2D track, except that it may be extended down to hidden feet.
                for person_2d in view.people.people:
                    if person_2d.box[:3].tolist() == box[:3].tolist():
                        is_visible |= person_2d.scores >= MIN_VISIBLE_SCORE
        return is_visible
