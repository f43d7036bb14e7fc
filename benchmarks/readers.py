"""The CPU time of the input readers on large, generated inputs."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import av
import cv2
import numpy as np

from benchmarks.running import print_header, print_row
from hierpose_ros.config import Settings
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.writers.bag import BagWriter
from hierpose_ros.messages.common_messages import make_header
from hierpose_ros.messages.topics import Topic
from hierpose_ros.messages.typestore import make_message

KEYPOINT_FRAME_COUNT = 20_000
PEOPLE_PER_FRAME = 5
VIDEO_FRAME_COUNT = 300
WIDTH = 1920
HEIGHT = 1080


def write_keypoints(directory: Path) -> dict[str, Path]:
    """Write the same people as an AlphaPose results file and as an OpenPose directory."""
    joint_y = [0, 0, 0, 5, 5, 40, 40, 90, 90, 140, 140, 150, 150, 230, 230, 310, 310]
    body = np.column_stack([np.resize([0, 10], 17), joint_y, np.full(17, 0.9)])
    people = [
        (body + np.array([300.123456 * index, 600.654321, 0])).ravel().tolist() for index in range(PEOPLE_PER_FRAME)
    ]
    results_path = directory / "results.json"
    frame_indices = range(KEYPOINT_FRAME_COUNT)
    detections = [{"image_id": f"{index}.jpg", "keypoints": person} for index in frame_indices for person in people]
    results_path.write_text(json.dumps(detections))
    openpose_directory = directory / "openpose"
    openpose_directory.mkdir()
    frame_text = json.dumps({"people": [{"pose_keypoints_2d": person} for person in people]})
    for index in frame_indices:
        (openpose_directory / f"{index:012}_keypoints.json").write_text(frame_text)
    return {"AlphaPose results": results_path, "OpenPose directory": openpose_directory}


def write_videos(directory: Path) -> dict[str, Path]:
    """Write the same H.264 packets, of a panning texture, as a video file and as a bag."""
    texture = cv2.resize(np.random.default_rng(0).integers(0, 256, (90, 180, 3), np.uint8), (2 * WIDTH, HEIGHT))
    video_path = directory / "video.ts"
    with av.open(str(video_path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast"}, width=WIDTH, height=HEIGHT)
        for index in range(VIDEO_FRAME_COUNT):
            image = np.ascontiguousarray(texture[:, 3 * index : 3 * index + WIDTH])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    bag = BagWriter(directory / "bag")
    topic = Topic("image/compressed", "sensor_msgs/msg/CompressedImage")
    with av.open(str(video_path)) as container:
        for stamp, data in enumerate(filter(None, map(bytes, container.demux())), 1):
            fields = {"header": make_header(stamp, "camera"), "format": "h264", "data": np.frombuffer(data, np.uint8)}
            bag.write(topic, stamp, make_message("sensor_msgs/CompressedImage", **fields))
    bag.close()
    return {"H.264 video": video_path, "H.264 bag": directory / "bag"}


def measure_readers(_data_directory: Path) -> None:
    settings = Settings.from_flat({"input.fov": 70, "input.fps": 30, "input.image_size": f"{WIDTH}x{HEIGHT}"})
    print_header("Input", "Frames", "Opening (s)", "Reading (ms a frame)")
    with TemporaryDirectory() as directory:
        for name, path in (write_keypoints(Path(directory)) | write_videos(Path(directory))).items():
            start_s = process_time()
            source = CameraSource(path, settings)
            opened_s = process_time()
            frame_count = sum(1 for _ in source)
            frame_ms = 1000 * (process_time() - opened_s) / frame_count
            print_row(name, str(frame_count), f"{opened_s - start_s:.2f}", f"{frame_ms:.2f}")


PARTS = {"large_inputs": measure_readers}
