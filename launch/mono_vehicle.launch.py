"""One camera on a car or a robot, to tracked 3D skeletons on /hierpose/people. `--show-args` lists the arguments."""

from hierpose_ros.nodes.bringup.launch_actions import build_launch_description
from hierpose_ros.nodes.bringup.launch_plan import MONO_VEHICLE


def generate_launch_description():
    return build_launch_description(MONO_VEHICLE)
