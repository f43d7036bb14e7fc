"""The distortion model names of CameraInfo, and their synonyms in calibration files."""

from collections.abc import Iterable
from dataclasses import replace

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.intrinsics_validation import validate_intrinsics

_FISHEYE_MODELS = ("equidistant", "fisheye", "equi")
_RADIAL_TANGENTIAL_MODELS = ("plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none", "")


def get_distortion_model(camera: Camera) -> str:
    """Return the `distortion_model` of the camera's CameraInfo."""
    if camera.fisheye:
        return "equidistant"
    return "plumb_bob" if len(camera.distortion) <= 5 else "rational_polynomial"


def attach_distortion(camera: Camera, model: str, coefficients: Iterable[float]) -> Camera:
    """Return `camera` with the distortion in canonical form, so that it is equal after a CameraInfo round trip.

    `camera` must describe the full image, before any region of interest: its intrinsics are validated.
    """
    validate_intrinsics(camera)
    distortion = tuple(float(value) for value in coefficients)
    if model in _FISHEYE_MODELS:
        # Some drivers pad the four coefficients with zeros.
        return replace(camera, distortion=distortion if any(distortion[4:]) else distortion[:4], fisheye=True)
    if model not in _RADIAL_TANGENTIAL_MODELS:
        raise HierposeError(
            f"The distortion model '{model}' is not supported. "
            "Calibrate as plumb_bob, rational_polynomial or equidistant."
        )
    if len(distortion) == 4:
        distortion += (0.0,)
    return replace(camera, distortion=distortion if any(distortion) else ())
