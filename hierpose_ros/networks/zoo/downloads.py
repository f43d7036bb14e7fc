"""Atomic, checksum-verified downloads into the model cache."""

import hashlib
import logging
import os
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from hierpose_ros.errors import ModelUnavailableError

logger = logging.getLogger(__name__)

_MAX_HUB_TIMEOUT_S = 86_400


def get_cache_directory() -> Path:
    """Return $HIERPOSE_CACHE, or the user's cache directory for this package. It may not exist yet."""
    return Path(os.environ.get("HIERPOSE_CACHE") or user_cache_path("hierpose"))


@dataclass(frozen=True)
class HubFile:
    """A file in a Hugging Face repository."""

    repository: str
    path: str
    revision: str = "main"

    def __str__(self) -> str:
        return f"huggingface.co/{self.repository}"

    def download_into(self, directory: Path) -> Path:
        # huggingface_hub reads this on import. Without it, each request describes this machine to the hub.
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import constants, hf_hub_download

        # HF_HUB_ETAG_TIMEOUT may be set to mean "never", but the client's select() overflows beyond 24 days.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_S)
        try:
            return Path(hf_hub_download(self.repository, self.path, revision=self.revision, local_dir=directory))
        except Exception as error:  # The client propagates the exceptions of whichever HTTP library it uses.
            raise OSError(str(error.__cause__ or error).strip().partition("\n")[0]) from error


@dataclass(frozen=True)
class Wheel:
    """A package that the file's authors publish on PyPI. It is only unpacked: nothing is installed or executed."""

    requirement: str

    def __str__(self) -> str:
        return f"the PyPI package {self.requirement}"

    def download_into(self, directory: Path) -> Path:
        # The data files are the same in every wheel, so request a platform for which one is known to exist.
        tags = ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
        options = ["--no-deps", "--retries=1", "--disable-pip-version-check"]
        command = [sys.executable, "-m", "pip", "download", *tags, *options, self.requirement]
        return _run_package_client(command, directory)


@dataclass(frozen=True)
class NpmPackage:
    """A package that the file's authors publish on npm. It needs the `npm` command, and is only unpacked."""

    requirement: str

    def __str__(self) -> str:
        return f"the npm package {self.requirement}"

    def download_into(self, directory: Path) -> Path:
        options = ["--ignore-scripts", "--fetch-retries=0", "--no-update-notifier"]
        return _run_package_client(["npm", "pack", *options, self.requirement], directory)


def _run_package_client(command: list[str], directory: Path) -> Path:
    """Run a registry's client, which applies the user's mirrors, in an empty `directory`; return its download."""
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(result.stderr.strip().rpartition("\n")[2])
    return next(directory.iterdir())


@dataclass(frozen=True)
class Download:
    """A file that is downloaded into the cache on first use."""

    filename: str
    """The path relative to the cache directory."""
    origin: HubFile | Wheel | NpmPackage
    sha256: str
    """The checksum of the archive member, or of the downloaded file if `member` is empty."""
    member: str = ""
    """The suffix of the file's path inside the origin, if the origin is an archive."""
    convert: Callable[[Path], bytes] = Path.read_bytes
    """Returns the contents to cache, given the verified file."""

    @property
    def path(self) -> Path:
        return get_cache_directory() / self.filename

    def fetch(self) -> Path:
        """Return the path of the cached file, downloading it first if it is missing."""
        if not self.path.exists():
            logger.info("Downloading %s from %s", self.filename, self.origin)
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with TemporaryDirectory(dir=self.path.parent, prefix="partial-") as temporary_directory:
                    self._download_and_convert(Path(temporary_directory)).replace(self.path)
            except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
                raise ModelUnavailableError(
                    f"{self.filename} could not be fetched from {self.origin}: {error}"
                ) from error
        return self.path

    def _download_and_convert(self, directory: Path) -> Path:
        downloaded_path = self.origin.download_into(directory)
        data = _read_archive_member(downloaded_path, self.member) if self.member else downloaded_path.read_bytes()
        if (digest := hashlib.sha256(data).hexdigest()) != self.sha256:
            raise OSError(f"its SHA-256 is {digest}, expected {self.sha256}")
        converted_path = directory / "converted"
        converted_path.write_bytes(data)
        converted_path.write_bytes(self.convert(converted_path))
        return converted_path


def _read_archive_member(archive_path: Path, suffix: str) -> bytes:
    """Return the first member of a tar or zip archive whose path ends with `suffix`."""
    if archive_path.suffix == ".tgz":
        with tarfile.open(archive_path) as tar_archive:
            for entry in tar_archive:
                if entry.name.endswith(suffix) and (stream := tar_archive.extractfile(entry)):
                    return stream.read()
    else:
        with zipfile.ZipFile(archive_path) as zip_archive:
            for name in zip_archive.namelist():
                if name.endswith(suffix):
                    return zip_archive.read(name)
    raise OSError(f"the archive has no member {suffix}")
