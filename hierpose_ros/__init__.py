"""Metric, tracked 3D skeletons of everyone around a robot, from ordinary cameras."""

import pkgutil

# The generated `hierpose_ros.msg` lives in the colcon install tree, which may not be where this file is.
__path__ = pkgutil.extend_path(__path__, __name__)
