"""Converts the demo clip's Qualisys calibration to the TOML calibration format."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

_SUBPIXELS_PER_PIXEL = 64
_MILLIMETERS_PER_METER = 1000


def convert_qualisys_calibration(path: Path) -> bytes:
    """Return the contents of a TOML calibration with one table per camera of the Qualisys XML file at `path`."""
    return "".join(_format_camera_table(camera) for camera in ElementTree.parse(path).iter("camera")).encode()


def _format_camera_table(camera: ElementTree.Element) -> str:
    elements = [element for element in camera if element.tag in ("transform", "intrinsic", "fov_video")]
    values = {key: float(text) for element in elements for key, text in element.attrib.items()}
    fx, fy = (values[f"focalLength{axis}"] / _SUBPIXELS_PER_PIXEL for axis in "UV")
    cx, cy = (values[f"centerPoint{axis}"] / _SUBPIXELS_PER_PIXEL for axis in "UV")
    # "tangental" is the spelling in the file.
    distortions = [values[f"{model}Distortion{order}"] for model in ("radial", "tangental") for order in "12"]
    # A Qualisys camera looks along -z with y up; an optical frame looks along z with y down.
    rotation = np.array([[values[f"r{row}{column}"] for column in "123"] for row in "123"]) * [[1], [-1], [-1]]
    translation = -rotation @ [values[axis] / _MILLIMETERS_PER_METER for axis in "xyz"]
    return (
        f"[{camera.get('serial')}]\n"
        f"size = [{values['right'] + 1:.0f}, {values['bottom'] + 1:.0f}]\n"
        f"matrix = {[[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]}\n"
        f"distortions = {distortions}\n"
        f"rotation = {Rotation.from_matrix(rotation).as_rotvec().tolist()}\n"
        f"translation = {translation.tolist()}\n\n"
    )
