"""Fixtures and helpers that all tests share."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hierpose_ros.config import Pose2DSettings
from hierpose_ros.errors import HierposeError
from hierpose_ros.networks.zoo.catalogue import DEMO_CLIPS
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.utils.threads import limit_library_threads

REPOSITORY_ROOT = Path(__file__).parents[1]
HIERPOSE_COMMAND = sys.executable, "-c", "from hierpose_ros.cli.main import main; main()"
COMMAND_TIMEOUT_S = 600

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
limit_library_threads()


def skip_unavailable(reason):
    """Skip the test or module for a missing dependency. Fail instead in CI, where every dependency is installed."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_module(module_name):
    """Import and return an optional module, or call `skip_unavailable`."""
    try:
        return importlib.import_module(module_name)
    except ImportError:
        return skip_unavailable(f"{module_name} is not installed")


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public datasets."""
    directory = Path(os.environ.get("HIERPOSE_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        skip_unavailable(f"{directory} does not exist; set HIERPOSE_DATA as docs/benchmarks.md describes")
    return directory


@pytest.fixture(scope="session")
def raw_drive(data_directory):
    """The directory of KITTI raw drive 0005."""
    return data_directory / "kitti_raw_0005/2011_09_26/2011_09_26_drive_0005_sync"


@pytest.fixture(scope="session")
def default_inference():
    """The default networks, downloaded on first use."""
    try:
        return PoseInference(Pose2DSettings())
    except HierposeError as error:
        return skip_unavailable(str(error))


@pytest.fixture(scope="session")
def demo_clip(default_inference):
    """The path of the first demo video, downloaded on first use."""
    try:
        return DEMO_CLIPS[0].fetch()
    except HierposeError as error:
        return skip_unavailable(str(error))


@pytest.fixture(scope="session")
def fast_network_settings(data_directory, default_inference):
    """Settings that select a fast detector."""
    return {"pose2d.detector": str(data_directory / "models/yolox_nano.onnx")}


def run_hierpose(*arguments, settings=None, expected_status=0, env=None, max_file_bytes=None):
    """Run `hierpose` in a subprocess, assert its exit status and that it has no traceback, and return its output.

    `settings` become `--set` options, `env` extends the environment, and `max_file_bytes` sets RLIMIT_FSIZE.
    """
    set_options = [f"--set={name}={value}" for name, value in (settings or {}).items()]
    limit_prefix = ["prlimit", f"--fsize={max_file_bytes}"] if max_file_bytes else []
    command = [*limit_prefix, *HIERPOSE_COMMAND, *map(str, arguments), *set_options]
    environment = os.environ | (env or {})
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=COMMAND_TIMEOUT_S)
    output = result.stdout + result.stderr
    assert result.returncode == expected_status, output
    assert "Traceback" not in output
    return output
