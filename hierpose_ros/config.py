"""Every setting. ROS parameters, config/*.yaml, `--set` and docs/settings.md all come from here."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from hierpose_ros.errors import HierposeError

MAX_PEOPLE = 200
"""The maximum number of people in one image. Beyond it, the nearest are kept."""
MAX_CAMERAS = 16
MAX_IMAGE_SIDE_PX = 8192
METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_VERTEX_PATTERN = r"-?\d+(\.\d+)?,\s*-?\d+(\.\d+)?"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class InputSettings(Section):
    source: str | tuple[str, ...] = ""
    """The player's input: a sequence, an image directory, a video or a bag. For a rig, a comma-separated list."""
    calibration: str = ""
    """A calibration file. It overrides the input's own calibration and CameraInfo."""
    calibration_unit: Literal["auto", "m", "cm", "mm", "in", "ft"] = "auto"
    """The unit of the calibration's translations: `m`, `cm`, `mm`, `in` or `ft`. `auto` selects `m` or `mm`."""
    image_size: str = Field("", pattern=r"^([1-9]\d*[xX][1-9]\d*)?$")
    """WIDTHxHEIGHT in pixels: of the images behind keypoint files, and of a calibration that has no size."""
    fov: float | None = Field(None, ge=5, le=170)
    """Horizontal field of view in degrees, for a camera that has no calibration."""
    fps: float | None = Field(None, gt=0, le=1000)
    """Frame rate in Hz. Required if the input has no timestamps; otherwise it overrides them."""
    frames: int | None = Field(None, ge=1)
    """Maximum number of frames to read."""
    topic: str = ""
    """The image topics to read from a bag that has several, as a comma-separated list of NAME=TOPIC."""
    frozen_timeout: float = Field(1.0, ge=0, le=3600)
    """Seconds after which a picture in which no pixel changes is frozen, and skipped. 0 is never, for a simulator."""
    stills: bool = False
    """Treat the images as independent: tracking is off, and every detection is published immediately."""

    def get_image_size(self) -> tuple[int, int] | None:
        """Return `image_size` as (width, height), or None if it is unset."""
        width, _, height = self.image_size.lower().partition("x")
        return (int(width), int(height)) if self.image_size else None


class Pose2DSettings(Section):
    detector: str = "auto"
    """The person detector: `auto`, a name from `hierpose models`, or an ONNX file (D-FINE, DETR or YOLOX)."""
    keypoints: str = "auto"
    """The keypoint network: `auto`, a name from `hierpose models`, or a file (RTMPose or BlazePose)."""
    near_keypoints: str = "auto"
    """A second network for the joints of near, whole bodies: `auto`, `none`, or as for `keypoints`."""
    depth: str = ""
    """A MiDaS-class ONNX network, to rank people by depth for fusion. Without one, the lifter's depth serves."""
    clothing: Literal["histogram", "encoder"] = "histogram"
    """The appearance descriptor for re-identification: a colour `histogram`, or the multi-view paper's `encoder`."""
    masks: str = ""
    """An ignore mask, white where detections are discarded, or a directory with NAME.png for any of the cameras."""
    device: Literal["cpu", "cuda", "tensorrt"] = "cpu"
    """The inference device: `cpu`, `cuda` or `tensorrt`. An unavailable device is an error."""
    detector_period: float = Field(0.2, ge=0, le=5)
    """Maximum detection interval in seconds; optical flow propagates the tracks in between. 0 is every frame."""
    keypoints_a_frame: int = Field(4, ge=1, le=MAX_PEOPLE)
    """Mean keypoint inference budget in people per frame. Near people have priority, and no track waits over 0.4 s."""
    rotation: int | None = Field(None, ge=0, le=270, multiple_of=90)
    """Degrees clockwise that turn the image upright: 0, 90, 180 or 270. Unset, it comes from TF or the calibration."""
    threads: int = Field(0, ge=0, le=256)
    """Number of CPU inference threads. 0 is one per core."""
    memory: float = Field(2.0, ge=0, le=60)
    """Maximum track age: the seconds for which a lost track keeps its id."""


class OdometrySettings(Section):
    source: str = Field("auto", pattern=r"^(auto|visual|tf|oxts|static|/.+)$")
    """Ego-motion: `visual`, `tf`, an Odometry `/topic`, KITTI's `oxts`, or `static`. `auto` prefers TF to visual."""
    frame: str = "odom"
    """The world frame of a moving camera."""
    base_frame: str = "base_link"
    """The vehicle's frame. Where TF links it to the camera, its z axis is the initial estimate of up."""

    @property
    def topic(self) -> str:
        return self.source if self.source.startswith("/") else ""


class GroundSettings(Section):
    camera_height: float | None = Field(None, ge=0.05, le=100)
    """Camera height above the ground in metres. If unset, from `footprint_frame` on TF, or else people's stature."""
    camera_pitch: float | None = Field(None, ge=-90, le=90)
    """Camera pitch in degrees, positive looking down, if neither TF nor the calibration gives it. Unset, estimated."""
    footprint_frame: str = "base_footprint"
    """A TF frame that lies on the ground plane, as in REP-120."""
    floor: float | None = None
    """The ground is the plane z = floor of the world. For a camera whose pose is calibrated or on TF."""


class LiftingSettings(Section):
    prior: bool = True
    """Use the learned pose prior. Without it the lifter is the paper's method, which needs no training data."""
    reprojection: bool = True
    """Enable the reprojection cost, which fits the joints to the keypoints' rays."""
    bone_lengths: bool = True
    """Enable the bone-length constraint, which keeps each bone near its estimated length."""
    angle_limits: bool = True
    """Enable the joint-angle limits of shoulders, elbows, hips and knees."""
    occlusion: bool = True
    """Enable self-occlusion weighting, which down-weights a keypoint whose joint is behind the torso."""
    temporal: bool = True
    """Enable the temporal term, which uses a track's earlier poses as a prior for the current one."""


class FusionSettings(Section):
    memory: float = Field(120.0, ge=0, le=3600)
    """Re-identification window: the seconds within which a person who returns can regain their id."""
    head_count: int | None = Field(None, ge=1, le=MAX_PEOPLE)
    """The number of people in the scene, if known. It is the maximum number of ids issued."""
    region: str = Field("", pattern=rf"^\s*({_VERTEX_PATTERN}(\s+{_VERTEX_PATTERN}){{2,}}\s*)?$")
    """Region of interest: a floor polygon `x,y x,y x,y` in world metres. People outside it are not published."""


class GraphSettings(Section):
    lock_step: bool = False
    """Synchronous replay: each node waits for all its inputs, and the player for each result. No frame is dropped."""
    deadline: float = Field(0.1, gt=0, le=10)
    """Synchronization timeout: the seconds that a live node waits for a late input before using the latest one."""
    target_frame: str = ""
    """The TF frame in which people are published. Empty means the world frame."""
    body_frames: bool = False
    """Publish a TF frame `body_<id>` for each person. Every TF listener keeps each frame until it exits."""
    cameras: tuple[str, ...] = ()
    """The names of a fixed rig's cameras. The launch file sets this."""
    camera: str = ""
    """The name of the rig camera that this node processes. The launch file sets this."""


class Settings(Section):
    input: InputSettings = InputSettings.model_validate({})
    pose2d: Pose2DSettings = Pose2DSettings.model_validate({})
    odometry: OdometrySettings = OdometrySettings.model_validate({})
    ground: GroundSettings = GroundSettings.model_validate({})
    lifting: LiftingSettings = LiftingSettings()
    fusion: FusionSettings = FusionSettings.model_validate({})
    graph: GraphSettings = GraphSettings.model_validate({})

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> Self:
        """Build settings from dotted names such as `ground.camera_height`. Numbers and booleans may be strings."""
        fields = dict(iterate_settings())
        nested_values: dict[str, dict[str, Any]] = {}
        for name, value in values.items():
            if name not in fields:
                closest_name = get_close_matches(name, fields, n=1, cutoff=0)[0]
                raise HierposeError(f"There is no setting '{name}'. Did you mean '{closest_name}'?")
            section_name, key = name.split(".")
            nested_values.setdefault(section_name, {})[key] = value
        try:
            return cls.model_validate(nested_values)
        except ValidationError as error:
            details = error.errors()[0]
            name = ".".join(map(str, details["loc"][:2]))
            message = f"{name} is {details['input']!r}. {details['msg']}. {fields[name].description}"
            raise HierposeError(message) from None

    def to_flat(self) -> dict[str, Any]:
        """Return every value under its dotted name; the inverse of `from_flat`."""
        return {f"{name}.{key}": value for name, section in self.model_dump().items() for key, value in section.items()}


def iterate_settings() -> Iterator[tuple[str, FieldInfo]]:
    """Yield each setting's dotted name and field definition."""
    for name, section in Settings.model_fields.items():
        for key, field in type(section.default).model_fields.items():
            yield f"{name}.{key}", field


def get_bounds(field: FieldInfo) -> tuple[float | None, float | None]:
    """Return the lower and upper bounds of a setting, each None if there is none."""
    bounds = {
        operator: getattr(constraint, operator)
        for constraint in field.metadata
        for operator in ("ge", "gt", "le")
        if hasattr(constraint, operator)
    }
    return bounds.get("ge", bounds.get("gt")), bounds.get("le")
