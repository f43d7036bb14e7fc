"""A CameraInfo as `ros2 topic echo` or `rostopic echo` prints it. Of several messages, the first is used."""

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.intrinsics_validation import MAX_CALIBRATED_FOV_DEG, validate_intrinsics
from hierpose_ros.io.calibration.parsing import CalibrationFile, parse_array
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.messages.camera_messages import camera_from_msg
from hierpose_ros.messages.typestore import make_message

_ROI_FIELDS = ("x_offset", "y_offset", "width", "height")


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    fields = {key.lower(): value for key, value in file.content.items()}  # ROS 1 has D, K, R and P.
    if not ({"k", "p", "width"} <= fields.keys()):
        return []
    roi = {name: int(fields.get("roi", {}).get(name, 0)) for name in _ROI_FIELDS}
    message = make_message(
        "sensor_msgs/CameraInfo",
        distortion_model=fields["distortion_model"],
        roi=make_message("sensor_msgs/RegionOfInterest", **roi),
        **{name: int(fields[name]) for name in ("width", "height")},
        **{name: int(fields.get(name, 0)) for name in ("binning_x", "binning_y")},
        **{name: parse_array(fields[name]) for name in "dkp"},
    )
    camera = camera_from_msg(message)
    if camera is None:
        raise HierposeError(
            "K is all zeros, so the driver has no calibration. Calibrate the camera, or specify its fov."
        )
    if not roi["width"]:
        validate_intrinsics(camera, MAX_CALIBRATED_FOV_DEG)
    return [Calibration(camera, camera_from_msg(message, is_rectified=True) if any(message.p) else None)]
