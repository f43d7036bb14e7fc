"""Projection of skeletons to image boxes."""

import numpy as np

from hierpose_ros.body.skeleton import pad_keypoint_boxes
from hierpose_ros.geometry.boxes import clip_to_image
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.records import View
from hierpose_ros.utils.arrays import Array


def project_boxes(joints: Array, view: View) -> Array:
    """Return the whole-body image boxes (N, 4) of world `joints` (N, 17, 3); NaN for a person behind the camera."""
    camera = view.people.camera
    pixels = camera.project(transform_points(invert_transform(view.world_from_camera), joints))
    boxes = np.hstack([np.fmin.reduce(pixels, 1), np.fmax.reduce(pixels, 1)])
    return clip_to_image(pad_keypoint_boxes(boxes), camera.width, camera.height)
