"""Writes the result files of a run."""

import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

from hierpose_ros.io.writers.output_directory import (
    MCAP_FILE_NAME,
    PEOPLE_FILE_NAME,
    REQUIRED_FILE_NAMES,
    SUMMARY_FILE_NAME,
    TRAJECTORY_FILE_NAME,
    VIDEO_FILE_NAME,
    OutputDirectory,
    translate_write_errors,
)
from hierpose_ros.io.writers.people_jsonl import format_people_line, format_skipped_line
from hierpose_ros.io.writers.people_mcap import PeopleMcapWriter
from hierpose_ros.io.writers.trajectory_tum import TrajectoryWriter
from hierpose_ros.io.writers.video import VideoWriter
from hierpose_ros.records import Frame, People3D
from hierpose_ros.viz.dashboard import Dashboard

logger = logging.getLogger(__name__)


class ResultWriter:
    """A context manager that locks the output directory and writes to a staging subdirectory of it.

    `finish` moves the files into the output directory. Without that call, they stay in the `unfinished-*` subdirectory.
    """

    def __init__(self, output: OutputDirectory, camera_names: Sequence[str], *, video: bool) -> None:
        self._output = output
        self._camera_names = camera_names
        self._has_video = video
        self._dashboard = Dashboard(camera_names)
        self._world_epoch = 0
        self._world_frame = ""
        self._is_intact = True
        """False after a write that did not complete."""
        self.frame_count = 0
        self.skipped_frame_count = 0
        self.person_ids: set[int] = set()

    def __enter__(self) -> Self:
        with translate_write_errors(self._output.path), ExitStack() as resources:
            resources.enter_context(self._output.lock())
            self._output.check_writable(REQUIRED_FILE_NAMES)
            self._staging_directory = staging = Path(mkdtemp(dir=self._output.path, prefix="unfinished-"))
            resources.callback(self._clean_up_staging_directory)
            self._open_files = files = resources.enter_context(ExitStack())
            self._people_file = files.enter_context((staging / PEOPLE_FILE_NAME).open("w", encoding="utf-8"))
            self._trajectory = files.enter_context(closing(TrajectoryWriter(staging / TRAJECTORY_FILE_NAME)))
            is_rig = len(self._camera_names) > 1
            self._mcap = files.enter_context(closing(PeopleMcapWriter(staging / MCAP_FILE_NAME, is_rig=is_rig)))
            self._video = None
            if self._has_video:
                self._video = files.enter_context(closing(VideoWriter(staging / VIDEO_FILE_NAME)))
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with translate_write_errors(self._output.path):
            self._resources.close()

    def write_frame_set(self, frames: Sequence[Frame], people: People3D | None) -> None:
        """Append one frame set to every file. `people` is None if the pipeline skipped it."""
        stamp = frames[0].stamp
        self._is_intact = False
        with translate_write_errors(self._output.path):
            if people is None:
                self._people_file.write(
                    format_skipped_line(self.frame_count, stamp, self._world_frame, self._world_epoch)
                )
                self.skipped_frame_count += 1
            else:
                self._people_file.write(format_people_line(self.frame_count, stamp, people))
                self._trajectory.write(people)
                self._world_frame = people.frame_id
                self._world_epoch = people.world_epoch
                self.person_ids.update(person.id for person in people.people)
            self.frame_count += 1
            self._mcap.write(frames, people)
            if self._video and people is not None:
                images = {frame.camera.name: frame.image for frame in frames}
                self._video.write(self._dashboard.render_frame(images, people), stamp)
        self._is_intact = True

    def finish(self, summary: dict[str, Any], *, has_failed: bool) -> None:
        """Close the files, write `summary` with their sizes, and move them into the output directory.

        The partial results of a run that `has_failed` never replace earlier results.
        """
        if not self._is_intact or self.frame_count == 0:
            return
        staging = self._staging_directory
        with translate_write_errors(self._output.path):
            self._open_files.close()
            if not (self._trajectory.has_camera_moved or summary.get("odometry") == "visual"):
                (staging / TRAJECTORY_FILE_NAME).unlink()
            sizes = {path.name: path.stat().st_size for path in sorted(staging.iterdir())}
            text = json.dumps({"frames": self.frame_count, **summary, "files": sizes}, indent=2)
            (staging / SUMMARY_FILE_NAME).write_text(text + "\n", "utf-8")
            if not (has_failed and self._output.list_result_files()):
                self._output.commit_files(staging)

    def _clean_up_staging_directory(self) -> None:
        if self.frame_count == 0:
            shutil.rmtree(self._staging_directory)
        elif self._staging_directory.exists():
            logger.warning("This run's files remain in %s.", self._staging_directory)
