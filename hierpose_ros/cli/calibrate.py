"""`hierpose calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from hierpose_ros.calibration.extrinsics import CalibrationResult, calibrate_rig
from hierpose_ros.cli.console import show_progress
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.records import People3D
from hierpose_ros.utils.threads import limit_library_threads


def run_calibration(
    input_paths: Sequence[Path], output_path: Path, settings: Settings, stature_m: float | None, *, overwrite: bool
) -> None:
    """Estimate the rig's extrinsics from the people in the inputs, write them to `output_path` and print them."""
    _check_output_path(output_path, [*input_paths, Path(settings.input.calibration)], overwrite=overwrite)
    if settings.input.stills:
        raise HierposeError("input.stills (--stills) is set, but calibration needs recordings of people walking.")
    source = MultiCameraSource(input_paths, settings)
    if not source.is_rig:
        raise HierposeError(f"{input_paths[0]} is one camera. Pass an input or a --topic for each camera of the rig.")
    source.log_sources()
    limit_library_threads()

    people_by_camera = _track_cameras_independently(source, settings)
    rig = calibrate_rig(people_by_camera, camera_height=settings.ground.camera_height, stature=stature_m)

    calibrations = [
        Calibration(entry.camera, None, entry.world_from_camera, entry.time_offset_s) for entry in rig.cameras
    ]
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text(format_rig_toml(calibrations, {"scale_source": rig.scale_source}), "utf-8")
    _print_report(rig)
    print(f"Wrote {output_path}.")


def _check_output_path(output_path: Path, input_paths: Sequence[Path], *, overwrite: bool) -> None:
    if output_path.is_dir() or (output_path.exists() and not overwrite):
        raise HierposeError(f"{output_path} exists. Pass a new file to --out, or --overwrite to replace a file.")
    if output_path.exists() and any(path.exists() and output_path.samefile(path) for path in input_paths):
        raise HierposeError(f"{output_path} is one of the inputs. Pass a new file to --out.")


def _track_cameras_independently(source: MultiCameraSource, settings: Settings) -> list[list[People3D]]:
    """Run the monocular pipeline on each camera, in its own world frame. Only the intrinsics are used."""
    inference = PoseInference(settings.pose2d) if source.has_images else None
    monocular_settings = Settings.from_flat(
        settings.to_flat() | {"odometry.source": "static", "ground.floor": None, "ground.camera_height": None}
    )
    people_by_camera = []
    for name, camera_source in zip(source.camera_names, source.sources, strict=True):
        pipeline = MonocularPipeline(monocular_settings, inference, source.masks.get(name))
        # ground.camera_pitch is the first camera's.
        monocular_settings = Settings.from_flat(monocular_settings.to_flat() | {"ground.camera_pitch": None})
        frames = show_progress(islice(camera_source, settings.input.frames), camera_source.frame_count, name)
        results = (pipeline.process([replace(frame, transforms=())]) for frame in frames)
        people_by_camera.append([result.people for result in results if result is not None])
    return people_by_camera


def _print_report(rig: CalibrationResult) -> None:
    print(f"{'camera':12} {'x, y, z (m)':>21} time offset (ms) observations residual (px) sigma (deg)")
    for entry in rig.cameras:
        position = " ".join(f"{value:6.2f}" for value in entry.world_from_camera[:3, 3] + 0.0)
        print(
            f"{entry.camera.name:12} {position:>21} {1000 * entry.time_offset_s:16.0f} {entry.observation_count:12} "
            f"{entry.reprojection_error_px:13.1f} {np.degrees(entry.rotation_sigma):11.2f}"
        )
    print(f"The metric scale comes from {rig.scale_source}. The floor is z = 0.")
