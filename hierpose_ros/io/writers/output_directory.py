"""The output directory of a run: which of its files may be replaced, and exclusive access to it."""

import fcntl
import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hierpose_ros.errors import HierposeError

PEOPLE_FILE_NAME = "people.jsonl"
TRAJECTORY_FILE_NAME = "trajectory.tum"
MCAP_FILE_NAME = "people.mcap"
VIDEO_FILE_NAME = "video.mp4"
SUMMARY_FILE_NAME = "summary.json"
REQUIRED_FILE_NAMES = (PEOPLE_FILE_NAME, MCAP_FILE_NAME, SUMMARY_FILE_NAME)
"""The files that every run writes."""
RESULT_FILE_NAMES = (PEOPLE_FILE_NAME, TRAJECTORY_FILE_NAME, MCAP_FILE_NAME, VIDEO_FILE_NAME, SUMMARY_FILE_NAME)


@dataclass(frozen=True)
class OutputDirectory:
    """A run may replace only the files that an earlier summary.json lists, only with `overwrite`, and no input."""

    path: Path
    input_paths: Sequence[Path] = ()
    overwrite: bool = False

    def list_result_files(self) -> list[Path]:
        """Return the existing files that the directory's summary.json lists, and summary.json itself."""
        try:
            summary = json.loads((self.path / SUMMARY_FILE_NAME).read_bytes())
        except (FileNotFoundError, ValueError):
            return []
        if not (isinstance(summary, dict) and {"frames", "models", "settings"} <= summary.keys()):
            return []  # Another program's summary.json.
        sizes = summary.get("files", {})
        if "files" not in summary and summary.get("odometry") == "visual":
            # A summary without a file list implies a trajectory, which was written before it.
            with suppress(FileNotFoundError):
                status = (self.path / TRAJECTORY_FILE_NAME).stat()
                if status.st_mtime_ns <= (self.path / SUMMARY_FILE_NAME).stat().st_mtime_ns:
                    sizes = {TRAJECTORY_FILE_NAME: status.st_size}
        # Other programs use the optional files' names too, so one whose size has changed is no longer a result.
        return [
            path
            for path in (self.path / name for name in RESULT_FILE_NAMES)
            if path.is_file() and (path.name in REQUIRED_FILE_NAMES or sizes.get(path.name) == path.stat().st_size)
        ]

    def check_writable(self, file_names: Collection[str]) -> None:
        """Raise HierposeError if writing `file_names` and removing the earlier results is not permitted."""
        if self.path.exists() and not self.path.is_dir():
            raise HierposeError(f"{self.path} is a file. Pass a directory to --out.")
        result_paths = self.list_result_files()
        other_paths = [
            path for name in file_names if (path := self.path / name) not in result_paths and os.path.lexists(path)
        ]
        for input_path in filter(Path.exists, self.input_paths):
            if any(path.exists() and path.samefile(input_path) for path in result_paths + other_paths):
                raise HierposeError(
                    f"The results in {self.path} would replace the input {input_path}. Pass another directory to --out."
                )
        if other_paths:
            raise HierposeError(
                f"{other_paths[0]} exists, and no {SUMMARY_FILE_NAME} of an earlier run lists it, so not even "
                "--overwrite replaces it. Move it, or pass another directory to --out."
            )
        if result_paths and not self.overwrite:
            raise HierposeError(
                f"{result_paths[0]} exists. Pass another directory to --out, or --overwrite to replace earlier results."
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory and lock it for the context. Raise HierposeError if another run holds the lock."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HierposeError(
                    f"Another run is writing to {self.path}. Pass another directory to --out, or wait for it."
                ) from None
            yield
        finally:
            os.close(descriptor)

    def commit_files(self, staging_directory: Path) -> None:
        """Replace the earlier results by the files in `staging_directory`, and remove that directory."""
        file_names = [name for name in RESULT_FILE_NAMES if (staging_directory / name).exists()]
        self.check_writable(file_names)
        for path in self.list_result_files():
            if path.name not in file_names:
                path.unlink()
        for name in file_names:
            (staging_directory / name).replace(self.path / name)
        staging_directory.rmdir()


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError, such as a full disk, as a HierposeError that names the output `path`."""
    try:
        yield
    except OSError as error:
        raise HierposeError(
            f"{path} cannot be written: {error.strerror}. Check its free space and permissions, or pass another --out."
        ) from None
