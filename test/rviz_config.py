"""The topics, frames and marker namespaces that the RViz configurations refer to."""

import yaml
from conftest import REPOSITORY_ROOT


def _read_visualization_manager(config_name):
    return yaml.safe_load((REPOSITORY_ROOT / f"rviz/{config_name}.rviz").read_text())["Visualization Manager"]


def get_rviz_topics(config_name="mono_vehicle"):
    displays = _read_visualization_manager(config_name)["Displays"]
    return {display["Topic"]["Value"] for display in displays if "Topic" in display}


def get_rviz_frames(config_name="mono_vehicle"):
    manager = _read_visualization_manager(config_name)
    return {manager["Global Options"]["Fixed Frame"], manager["Views"]["Current"]["Target Frame"]} - {"<Fixed Frame>"}


def get_rviz_marker_namespaces(config_name="mono_vehicle"):
    displays = _read_visualization_manager(config_name)["Displays"]
    return {name for display in displays for name in display.get("Namespaces", ())}
