"""`hierpose run`, and the set-up and result writing that `hierpose demo` shares with it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from hierpose_ros.cli.console import InterruptGuard, WarningCollector, collect_warnings, show_progress
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.io.writers.output_directory import (
    REQUIRED_FILE_NAMES,
    TRAJECTORY_FILE_NAME,
    VIDEO_FILE_NAME,
    OutputDirectory,
)
from hierpose_ros.io.writers.results import ResultWriter
from hierpose_ros.pipeline.base import FrameSet
from hierpose_ros.pipeline.session import Session
from hierpose_ros.records import People3D
from hierpose_ros.utils.threads import limit_library_threads

logger = logging.getLogger(__name__)

type Results = Iterable[tuple[FrameSet, People3D | None]]


@dataclass(frozen=True)
class Run:
    """A loaded pipeline with its validated inputs and output directory."""

    session: Session[MultiCameraSource]
    output: OutputDirectory
    has_video: bool
    warnings: WarningCollector

    def run_pipeline(self, *, smooth: bool = False) -> None:
        """Run the pipeline in this process, and write its results."""
        with InterruptGuard() as guard:
            reader = _InputReader(guard, self.session.source.frame_count)

            def iterate_results() -> Results:
                yield from self.session.iterate_results(
                    smooth=smooth, keep_images=self.has_video, track_progress=reader.read_frame_sets
                )
                if reader.error:
                    raise reader.error

            self.write_results(iterate_results())

    def write_results(self, results: Results) -> None:
        """Write `results` and the summary, and print the files' paths. An exception leaves partial results."""
        with ResultWriter(self.output, self.session.source.camera_names, video=self.has_video) as writer:
            try:
                for frames, people in results:
                    writer.write_frame_set(frames, people)
            except BaseException as error:
                if writer.frame_count:
                    reason = str(error) or "It was interrupted."
                    logger.warning("The run ended early, after %d frames. %s", writer.frame_count, reason)
                self._finish_results(writer, has_failed=True)
                raise
            self._finish_results(writer, has_failed=False)
        person_count = len(writer.person_ids)
        print(f"Found {person_count} {'person' if person_count == 1 else 'people'} in {writer.frame_count} frames.")
        for path in self.output.list_result_files():
            print(f"  {path}")

    def _finish_results(self, writer: ResultWriter, *, has_failed: bool) -> None:
        if writer.skipped_frame_count:
            logger.warning(
                "%d frames were skipped: missing, unreadable, blank, out of order, or with no pose on TF.",
                writer.skipped_frame_count,
            )
        summary = self.session.get_configuration() | self.session.get_statistics(writer.frame_count)
        status = {
            "complete": not (has_failed or self.session.source.is_truncated),
            "warnings": list(self.warnings.messages),
        }
        writer.finish(status | summary, has_failed=has_failed)


@contextmanager
def open_run(
    input_paths: Sequence[Path],
    output_directory: Path,
    settings: Settings,
    *,
    video: bool = False,
    overwrite: bool = False,
) -> Iterator[Run]:
    """Validate the output directory and the inputs, then load and warm up the pipeline.

    Every warning that the package logs from here on is listed in summary.json.
    """
    with collect_warnings() as warnings:
        file_names = [*REQUIRED_FILE_NAMES, VIDEO_FILE_NAME] if video else [*REQUIRED_FILE_NAMES]
        output = OutputDirectory(output_directory, input_paths, overwrite)
        output.check_writable(file_names)
        source = MultiCameraSource(input_paths, settings)
        if source.has_images and not (source.is_rig or settings.input.stills or settings.odometry.source == "static"):
            file_names.append(TRAJECTORY_FILE_NAME)
        output = replace(output, input_paths=source.list_input_files())
        output.check_writable(file_names)
        source.log_sources()
        limit_library_threads()
        yield Run(Session(source, settings), output, video, warnings)


class _InputReader:
    """Ends the input at an interrupt or a read error, so that the frames before it are still smoothed and written."""

    def __init__(self, guard: InterruptGuard, expected_count: int) -> None:
        self._guard = guard
        self._expected_count = expected_count
        self._read_count = 0
        self.error: BaseException | None = None

    def read_frame_sets(self, frame_sets: Iterable[FrameSet]) -> Iterator[FrameSet]:
        """Yield `frame_sets` with a progress bar. A second pass yields as many as the first."""
        if self._read_count:
            yield from show_progress(islice(frame_sets, self._read_count), self._read_count, "Rendering")
            return
        try:
            for frames in show_progress(self._guard.iterate_interruptibly(frame_sets), self._expected_count, "Running"):
                self._read_count += 1
                yield frames
        except KeyboardInterrupt as error:
            logger.info("Interrupted: writing the results so far. Interrupt again to abort.")
            self.error = error
        except HierposeError as error:
            self.error = error
