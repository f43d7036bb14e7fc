"""Writes the two rigs' files in config/, and docs/settings.md from hierpose_ros/config.py."""

import json
from pathlib import Path

from pydantic.fields import FieldInfo

from hierpose_ros.config import get_bounds, iterate_settings

ROOT = Path(__file__).parents[1]

YAML_HEAD = """\
# Every setting with its default. Copy this file, edit it, and launch with params_file:=FILE.
# A setting that is commented out is unset. Made by tools/write_settings.py.
/**:
  ros__parameters:
"""
DOC_HEAD = """\
# Settings

One name serves everywhere: `hierpose run --set NAME=VALUE`, a ROS parameter of any node, and a line of a
`params_file` ([config/](../config) has one for each rig). Nodes read them once, at start.
An unknown name or a value out of range is an error. `graph` concerns only the nodes.

This page is made from `hierpose_ros/config.py` by `python tools/write_settings.py`.

| Name | Default | Range | Meaning |
|---|---|---|---|
"""


# What does not concern each rig, by the start of its name.
LEFT_OUT = {
    "mono_vehicle": ("fusion.", "graph.camera", "input.stills", "pose2d.depth"),
    "dual_camera": ("odometry.", "graph.camera", "input.stills", "ground.camera_height", "ground.footprint_frame"),
}


def allowed(field: FieldInfo) -> str:
    low, high = get_bounds(field)
    return "" if low is None else f"from {low}" if high is None else f"{low} to {high}"


def config(left_out: tuple[str, ...]) -> str:
    text = YAML_HEAD
    for name, field in iterate_settings():
        if not name.startswith(left_out):
            line = f"# {name}:" if field.default is None else f"{name}: {json.dumps(field.default)}"
            text += f"    # {field.description}\n    {line}\n"
    return text


def generated() -> dict[Path, str]:
    doc = DOC_HEAD
    for name, field in iterate_settings():
        default = "unset" if field.default in (None, "", ()) else f"`{json.dumps(field.default).strip(chr(34))}`"
        doc += f"| `{name}` | {default} | {allowed(field)} | {field.description} |\n"
    configs = {ROOT / "config" / f"{rig}.yaml": config(names) for rig, names in LEFT_OUT.items()}
    return configs | {ROOT / "docs" / "settings.md": doc}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
