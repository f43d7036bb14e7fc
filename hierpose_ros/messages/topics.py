"""The graph's topics, shared by nodes, bags and launch files. `ros2 launch` imports this: standard library only."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from hierpose_ros.errors import HierposeError

NAMESPACE = "/hierpose"


@dataclass(frozen=True)
class Topic:
    name: str
    """Relative to the node's namespace, unless it starts with a slash."""
    type: str
    is_latched: bool = False
    """Transient-local durability: a late subscriber receives the latest messages, so nodes may start in any order."""

    @property
    def default_name(self) -> str:
        """The absolute name in the default namespace."""
        return self.name if self.name.startswith("/") else f"{NAMESPACE}/{self.name}"

    def for_camera(self, camera_name: str) -> Self:
        """Return this topic in a rig camera's namespace, or unchanged if `camera_name` is empty."""
        return replace(self, name=f"{sanitize_camera_name(camera_name)}/{self.name}") if camera_name else self


def sanitize_camera_name(camera_name: str) -> str:
    """Convert a camera name to a valid ROS name token: ASCII alphanumerics and underscores, with no leading digit.

    Any other letter or digit becomes its code point, such as `u00e9`, and a run of other characters an underscore.
    """
    token = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", re.sub(r"[\W_]+", "_", camera_name))
    return re.sub(r"^(?=\d)", "cam", token)


def check_camera_names(camera_names: Iterable[str]) -> None:
    """Raise HierposeError if two cameras would share a namespace, and so their topics."""
    names_by_token: dict[str, str] = {}
    for name in camera_names:
        token = sanitize_camera_name(name)
        if (other_name := names_by_token.setdefault(token, name)) != name:
            raise HierposeError(
                f"The cameras '{other_name}' and '{name}' would both have the ROS namespace '{token}'. "
                "Rename one, so that they differ in a letter or a digit."
            )


IMAGE = Topic("image", "sensor_msgs/msg/Image")
CAMERA_INFO = Topic("camera_info", "sensor_msgs/msg/CameraInfo")
PEOPLE_2D = Topic("people_2d", "hierpose_ros/msg/PoseArray2D", is_latched=True)
CAMERA_MOTION = Topic("camera_motion", "hierpose_ros/msg/CameraMotion", is_latched=True)
ODOMETRY = Topic("odom", "nav_msgs/msg/Odometry")
GROUND = Topic("ground", "hierpose_ros/msg/GroundPlane", is_latched=True)
FEET = Topic("feet", "hierpose_ros/msg/Feet", is_latched=True)
PEOPLE = Topic("people", "hierpose_ros/msg/PoseArray3D", is_latched=True)
POSES = Topic("poses", "geometry_msgs/msg/PoseArray")
CLOUD = Topic("cloud", "sensor_msgs/msg/PointCloud2")
CLEARING = Topic("clearing_cloud", "sensor_msgs/msg/PointCloud2")
RESETS = Topic("resets", "std_msgs/msg/Empty")
PLAYED = Topic("played", "sensor_msgs/msg/TimeReference", is_latched=True)
"""In lock-step, one message per frame that a rig's player has published. Its frame_id is the camera name."""
MARKERS = Topic("markers", "visualization_msgs/msg/MarkerArray")
OVERLAY = Topic("overlay", "sensor_msgs/msg/Image")
TF = Topic("/tf", "tf2_msgs/msg/TFMessage")
TF_STATIC = Topic("/tf_static", "tf2_msgs/msg/TFMessage", is_latched=True)
CLOCK = Topic("/clock", "rosgraph_msgs/msg/Clock")
DIAGNOSTICS = Topic("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
