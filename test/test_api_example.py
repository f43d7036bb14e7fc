"""The Python API and its example, on a real image."""

import subprocess
import sys
from contextlib import closing

import cv2
import pytest
from conftest import REPOSITORY_ROOT

from hierpose_ros.api import Camera, HierposeError, Tracker
from hierpose_ros.io.writers.video import VideoWriter
from hierpose_ros.networks.zoo.catalogue import DEMO_FOV_DEG

PERSON_COUNT = 3


@pytest.fixture(scope="module")
def image(demo_clip):
    return cv2.VideoCapture(str(demo_clip)).read()[1]


def test_example_prints_every_person(image, tmp_path):
    with closing(VideoWriter(tmp_path / "clip.mp4")) as writer:
        writer.write(image, 0)
    command = [sys.executable, REPOSITORY_ROOT / "examples/track_video.py", tmp_path / "clip.mp4", str(DEMO_FOV_DEG)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("m tall") == PERSON_COUNT


def test_tracker_finds_every_person_and_rejects_invalid_frames(image):
    tracker = Tracker(Camera.from_fov(DEMO_FOV_DEG, 544, 960))
    assert len(tracker.step(image, 1.0).people) == PERSON_COUNT
    assert tracker.step(image, 1.0) is None
    with pytest.raises(HierposeError, match="BGR"):
        tracker.step(image / 255, 2.0)
    with pytest.raises(HierposeError, match="image is NoneType"):
        tracker.step(None, 2.0)
    for invalid_time in (1_700_000_000_000_000_000, float("nan"), None, 33_000_000):
        with pytest.raises(HierposeError, match="seconds"):
            tracker.step(image, invalid_time)
