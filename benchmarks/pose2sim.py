"""The multi-view baseline: Pose2Sim's association and triangulation, with settings tuned for Shelf."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.datasets import read_rig_calibration
from benchmarks.scores import Line
from hierpose_ros.body.skeleton import JOINT_NAMES, LIMB_JOINTS
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.utils.arrays import Array

TUNED_CONFIG = {
    "pose": {"pose_model": "BODY_25"},
    "personAssociation": {"multi_person": {"reconstruction_error_threshold": 0.2}},
    "triangulation": {
        "reproj_error_threshold_triangulation": 30,
        "likelihood_threshold_triangulation": 0.1,
        "max_distance_m": 0.3,
        "interp_if_gap_smaller_than": 100,
        "fill_large_gaps_with": "nan",
        "make_c3d": False,
    },
}


def run_pose2sim(shelf_directory: Path, camera_names: Sequence[str]) -> tuple[list[Line], float]:
    """Return Pose2Sim's people and its milliseconds per frame, which include file I/O, its only interface."""
    os.environ["MPLBACKEND"] = "Agg"
    logging.disable(logging.WARNING)
    from Pose2Sim.personAssociation import associate_all
    from Pose2Sim.triangulation import triangulate_all

    with TemporaryDirectory() as temporary_directory, redirect_stderr(StringIO()):
        project = Path(temporary_directory) / "trial"
        frame_count = _write_project(project, shelf_directory, camera_names)
        config = TUNED_CONFIG | {"project": {"project_dir": str(project), "multi_person": True, "frame_rate": 25}}
        start_s = perf_counter()
        associate_all(config)
        triangulate_all(config)
        frame_time_ms = 1000 * (perf_counter() - start_s) / frame_count
        lines: list[Line] = [{"frame": index, "people": []} for index in range(frame_count)]
        for person_id, path in enumerate(sorted((project / "pose-3d").glob("*.trc"))):
            for frame_index, joints in _read_trc(path):
                lines[frame_index]["people"].append({"id": person_id, "joints": joints})
    logging.disable(logging.NOTSET)
    return lines, frame_time_ms


def _write_project(project: Path, shelf_directory: Path, camera_names: Sequence[str]) -> int:
    """Copy the calibration and the keypoints into Pose2Sim's directory layout, and return the frame count."""
    (project / "calibration").mkdir(parents=True)
    (project / "Config.toml").touch()
    calibrations = [read_rig_calibration(shelf_directory, name) for name in camera_names]
    (project / "calibration/rig.toml").write_text(format_rig_toml(calibrations, {}))
    for name in camera_names:
        pose_directory = project / "pose" / f"{name}_json"
        pose_directory.mkdir(parents=True)
        paths = sorted((shelf_directory / name).glob("*.json"))
        for index, path in enumerate(paths):
            (pose_directory / f"{index}.json").write_bytes(path.read_bytes())
    return len(paths)


def _read_trc(path: Path) -> Iterator[tuple[int, Array]]:
    """Yield each frame index with its (17, 3) joints, z up. A missing joint is placed at the mean of the others."""
    marker_names = path.read_text().splitlines()[3].split()[2:]
    rows = np.genfromtxt(path, delimiter="\t", skip_header=5, ndmin=2)
    names = [name.title().replace("Left_", "L").replace("Right_", "R") for name in JOINT_NAMES]
    columns = [marker_names.index(name) if name in marker_names else 0 for name in names]
    for frame_index, joints in zip(rows[:, 0], rows[:, 2:].reshape(len(rows), -1, 3)[:, columns], strict=True):
        if np.isfinite(joints[LIMB_JOINTS]).any():
            yield int(frame_index), np.where(np.isnan(joints), np.nanmean(joints, axis=0), joints)[:, [2, 0, 1]]
