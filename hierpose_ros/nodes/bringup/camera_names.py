"""Prints a rig's camera names as JSON for the launch file. The only argument is the flat settings, as JSON."""

import json
import sys

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.resolver import CalibrationResolver
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource, parse_source_paths


def read_camera_names(settings: Settings) -> list[str]:
    """Return the names of the cameras in `input.source` or, without a source, in `input.calibration`."""
    if settings.input.source:
        names = MultiCameraSource(parse_source_paths(settings.input.source), settings).camera_names
    else:
        names = CalibrationResolver(settings.input).camera_names
    if len(names) < 2:
        raise HierposeError(
            f"A rig needs at least 2 cameras; found {len(names)}. "
            "List them in images:=NAME=TOPIC,NAME=TOPIC, calibration:= or source:=."
        )
    return names


if __name__ == "__main__":
    try:
        print(json.dumps(read_camera_names(Settings.from_flat(json.loads(sys.argv[1])))))
    except HierposeError as error:
        sys.exit(str(error))
