"""Format detection for inputs. A new format is one module and one entry in `_READERS`."""

from collections.abc import Callable
from pathlib import Path

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources import bag, coco_results, eth, image_directory, kitti, motchallenge, openpose, video
from hierpose_ros.io.sources.frame_files import is_file_pattern
from hierpose_ros.io.sources.recording import ReaderOptions, Recording

# Tried in order, so a specific layout precedes the general one. A reader returns None for an input of another format.
_READERS: tuple[Callable[[Path, ReaderOptions], Recording | None], ...] = (
    bag.open_recording,
    kitti.open_recording,
    motchallenge.open_recording,
    eth.open_recording,
    coco_results.open_recording,
    image_directory.open_recording,
    openpose.open_recording,
    video.open_recording,
)


def open_recording(path: Path, options: ReaderOptions) -> Recording:
    """Open the input at the absolute `path`, whose format is detected from its content."""
    if not (path.exists() or is_file_pattern(path)):
        raise HierposeError(f"{path} does not exist. Check the path.")
    for open_format in _READERS:
        if recording := open_format(path, options):
            return recording
    raise HierposeError(
        f"{path} is none of the supported inputs: a KITTI drive or sequence, an ETH or MOTChallenge sequence, a "
        "directory of images or of OpenPose files, a COCO or AlphaPose results file, a video, a bag. Pass the file, "
        "or the directory of one sequence."
    )
