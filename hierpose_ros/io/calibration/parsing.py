"""Helpers shared by the calibration parsers."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera, get_optical_frame
from hierpose_ros.geometry.intrinsics_validation import MAX_CALIBRATED_FOV_DEG, validate_intrinsics
from hierpose_ros.geometry.transforms import invert_transform, make_footprint_from_camera, make_transform
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.files import read_text
from hierpose_ros.messages.distortion_models import attach_distortion
from hierpose_ros.records import Mounting
from hierpose_ros.utils.arrays import Array

type Section = Mapping[str, Any]

_MIN_MISSPELLING_SIMILARITY = 0.8
_MAX_ORTHONORMALITY_ERROR = 0.02
_MAX_ROTATION_ANGLE_RAD = 4 * np.pi  # Optimizers leave angles unwrapped, but a larger value is in degrees.


@dataclass(frozen=True)
class CalibrationFile:
    """The input of every parser."""

    path: Path
    text: str

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Read `path`. No-break spaces, as in text copied from a web page, become spaces outside quotes."""
        pieces = re.split(r'("(?:[^"\\\n]|\\.)*")', read_text(path))
        pieces[::2] = [piece.replace("\N{NO-BREAK SPACE}", " ") for piece in pieces[::2]]
        return cls(path, "".join(pieces))

    @cached_property
    def content(self) -> Section:
        """The top-level mapping of a TOML, XML, YAML or JSON file. Raises ValueError on a syntax error."""
        is_xml = self.text.lstrip().startswith("<")
        if not is_xml and re.search(r"""^\s*["']?\w+["']?\s*=""", self.text, re.MULTILINE):
            return tomllib.loads(self.text)
        try:
            content = _parse_xml(self.text) if is_xml else _parse_yaml(self.text)
        except (yaml.YAMLError, ElementTree.ParseError) as error:
            raise ValueError(" ".join(str(error).split())) from None
        if not isinstance(content, dict):
            raise ValueError("it has no keys")
        return content

    @cached_property
    def paired_content(self) -> Section:
        """`content`, with that of the file whose name has `extri` for `intri` or the reverse, if there is one."""
        name = self.path.name
        paired_name = name.replace("intri", "extri") if "intri" in name else name.replace("extri", "intri")
        paired_path = self.path.with_name(paired_name)
        if paired_name == name or not paired_path.is_file():
            return self.content
        try:
            return {**self.read_file(paired_path).content, **self.content}
        except ValueError as error:
            raise HierposeError(f"{paired_name}, which belongs to it, cannot be parsed: {error}") from None


def find_sections(content: Section, *keys: str) -> dict[str, Section]:
    """Return the top-level sections that contain any of `keys`, by section name."""
    return {name: section for name, section in content.items() if isinstance(section, dict) and section.keys() & keys}


def reject_misspelled_keys(section: Section, known_keys: Collection[str]) -> None:
    """Raise HierposeError if an unknown key resembles a missing known one. Tools may add other keys."""
    missing_keys = {key.lower(): key for key in known_keys if key not in section}
    for key in section:
        matches = get_close_matches(key.lower(), missing_keys, n=1, cutoff=_MIN_MISSPELLING_SIMILARITY)
        if matches and key not in known_keys:
            raise HierposeError(f"'{missing_keys[matches[0]]}' is missing, and '{key}' is unknown. Correct the key.")


def parse_array(value: Any) -> Array:
    """Convert a nested list, whitespace-separated text, or a matrix node with a `data` key, to a flat float array."""
    data = value["data"] if isinstance(value, dict) else value
    return np.array(data.split() if isinstance(data, str) else data, float).ravel()


def parse_pose(rotation: Any, translation: Any) -> Array:
    """Return the inverse (4, 4) of OpenCV's extrinsics. `rotation` is a rotation vector or a 3x3 matrix."""
    rotation = parse_array(rotation)
    translation = parse_array(translation)
    if len(translation) != 3 or not np.isfinite(translation).all():
        raise HierposeError(f"The translation is {translation.tolist()}; expected 3 finite numbers.")
    if len(rotation) == 3 and np.linalg.norm(rotation) < _MAX_ROTATION_ANGLE_RAD:
        orientation = Rotation.from_rotvec(rotation)
    elif len(rotation) == 9 and _is_rotation_matrix(rotation.reshape(3, 3)):
        orientation = Rotation.from_matrix(rotation.reshape(3, 3))
    else:
        raise HierposeError(
            f"The rotation is {rotation.tolist()}; expected a rotation vector in radians or a 3x3 rotation matrix."
        )
    return invert_transform(make_transform(orientation.as_matrix(), translation))


def make_calibration(
    name: str, matrix: Any, image_size: Any, coefficients: Any, distortion_model: str = ""
) -> Calibration:
    """Return the validated intrinsics of one camera. `image_size` is (width, height), or None if the file has none."""
    matrix = parse_array(matrix)
    if len(matrix) not in (9, 12):
        raise HierposeError(f"The camera matrix of '{name}' has {len(matrix)} values; expected 3x3.")
    if image_size is None:
        principal_point = np.nan_to_num(matrix.reshape(3, -1)[:2, 2])
        width, height = np.maximum(2 * principal_point + 1, 1)
    else:
        width, height = parse_array(image_size)
    camera = rename_camera(Camera.from_matrix(matrix, width, height), name)
    validate_intrinsics(camera, MAX_CALIBRATED_FOV_DEG)
    camera = attach_distortion(camera, distortion_model.lower(), parse_array(coefficients))
    return Calibration(camera, has_image_size=image_size is not None)


def attach_relative_poses(calibrations: Sequence[Calibration], poses: Sequence[Array]) -> list[Calibration]:
    """Attach `poses`, which share any reference frame, in a world at the first camera: x along its axis, z up."""
    world_from_reference = make_footprint_from_camera(Mounting().up, 0.0) @ invert_transform(poses[0])
    return [
        replace(calibration, world_from_camera=world_from_reference @ pose, is_pose_relative=True)
        for calibration, pose in zip(calibrations, poses, strict=True)
    ]


def rename_camera(camera: Camera, name: str) -> Camera:
    """Return `camera` with `name` and the optical frame derived from it."""
    return replace(camera, name=name, frame=get_optical_frame(name))


def _is_rotation_matrix(matrix: Array) -> bool:
    return bool(np.abs(matrix @ matrix.T - np.eye(3)).max() < _MAX_ORTHONORMALITY_ERROR and np.linalg.det(matrix) > 0)


def _parse_yaml(text: str) -> Any:
    """Return the first non-empty document, with every scalar as a string.

    Tabs, and OpenCV's `%YAML:1.0` header and `!!opencv-matrix` tag, are accepted although YAML forbids them.
    """
    documents = yaml.load_all(re.sub(r"(?m)^\s*%YAML.*", "", text).expandtabs(2), yaml.BaseLoader)
    return next(filter(None, documents), None)


def _parse_xml(text: str) -> Any:
    """Return OpenCV's FileStorage XML in the structure of its YAML, in which `_` elements are a sequence."""

    def convert_element(element: ElementTree.Element) -> Any:
        if len(element) == 0:
            return (element.text or "").strip().strip('"')
        if element[0].tag == "_":
            return [convert_element(child) for child in element]
        return {child.tag: convert_element(child) for child in element}

    return convert_element(ElementTree.fromstring(text.lstrip()))
