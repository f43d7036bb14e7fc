"""A rendered street with textured people at known boxes, and networks that answer from that ground truth."""

from dataclasses import dataclass
from threading import Event

import cv2
import numpy as np
from scenes import make_camera_pose, render_street

from hierpose_ros.body.bones import REST_POSE
from hierpose_ros.config import Settings
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.pose2d.detections import PoseDetections
from hierpose_ros.pose2d.stage import Pose2DStage
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds

CAMERA = Camera.from_fov(70, 640, 360)
FPS = 30
STREET = render_street(CAMERA, make_camera_pose())
CLOTH = cv2.resize(np.random.default_rng(0).integers(0, 256, (24, 10, 3), np.uint8), (80, 200))
POSE_IN_BOX = REST_POSE[:, 1:] * (1.5, -0.9) + (0.5, 0.5)


@dataclass
class Figure:
    box: tuple
    detector_score: float = 0.9
    """Zero if the detector misses it."""
    person_score: float = 0.9
    is_textured: bool = True


class FakeInference:
    """`figures_at(frame_index)` returns the figures. The keypoint network answers with the one that overlaps most."""

    rank_depths = None

    def __init__(self, figures_at, pan_px=0, settings=None, **stage_options):
        self._figures_at = figures_at
        self._pan_px = pan_px
        self._frame_index = 0
        self._figures_by_image = {}
        self.detected_frames = []
        self.crop_heights = []
        self.may_detect = Event()
        self.may_detect.set()
        self.stage = Pose2DStage(Settings.from_flat(settings or {}), self, **stage_options)

    def detect(self, image):
        assert self.may_detect.wait(60)
        _, frame_index, figures = self._figures_by_image[id(image)]
        self.detected_frames.append(frame_index)
        figures = [figure for figure in figures if figure.detector_score]
        return Detections(_stack_boxes(figures), np.array([figure.detector_score for figure in figures]))

    def estimate_poses(self, image, detections, tilts, refine_near_people=True):
        self.crop_heights += box_ops.get_sizes(detections.boxes)[:, 1].round(-1).tolist()
        figures = [Figure((0, 0, 1, 1), person_score=0.0), *self._figures_at(self._frame_index)]
        matches = [figures[row] for row in box_ops.compute_iou(detections.boxes, _stack_boxes(figures)).argmax(1)]
        boxes = _stack_boxes(matches)
        person_scores = np.array([figure.person_score for figure in matches])
        return PoseDetections(
            boxes=detections.boxes,
            detector_scores=detections.scores,
            refined_boxes=boxes,
            person_scores=person_scores,
            keypoints=boxes[:, None, :2] + POSE_IN_BOX * box_ops.get_sizes(boxes)[:, None],
            scores=np.outer(person_scores > 0.3, np.ones(17)),
            clothing=np.ones((len(boxes), 1)),
        )

    def track_frame(self, frame_index):
        self._frame_index = frame_index
        image = np.roll(STREET, self._pan_px * frame_index, axis=1)
        figures = self._figures_at(frame_index)
        for figure in figures:
            x1, y1, x2, y2 = figure.box
            image[y1:y2, x1:x2] = cv2.resize(CLOTH, (x2 - x1, y2 - y1)) if figure.is_textured else 128
        self._figures_by_image[id(image)] = (image, frame_index, figures)
        return self.stage.track_people(Frame(to_nanoseconds(1 + frame_index / FPS), CAMERA, image)).people

    def track_frames(self, frame_count):
        return [self.track_frame(frame_index) for frame_index in range(frame_count)]


def _stack_boxes(figures):
    return np.array([figure.box for figure in figures], float).reshape(-1, 4)
