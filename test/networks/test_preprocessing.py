import cv2
import numpy as np
import pytest

from hierpose_ros.networks.preprocessing import crop_rotated


@pytest.mark.parametrize(("scale", "angle"), [(0.7, 0), (2.5, 0), (5, 0.6), (9, -1.5)])
def test_a_point_of_the_crop_maps_back_to_its_image_position(scale, angle):
    image = cv2.circle(np.zeros((900, 1200, 3), np.uint8), (331, 407), 15, (255, 255, 255), cv2.FILLED)
    crop, image_from_crop = crop_rotated(image, np.array([325.0, 400.0]), scale, angle, (96, 128))
    moments = cv2.moments(crop[..., 0].astype(float))
    centroid = np.array([moments["m10"], moments["m01"], moments["m00"]]) / moments["m00"]
    assert image_from_crop @ centroid == pytest.approx([331, 407], abs=0.5)


def test_a_reduced_crop_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None], (900, 600, 3))
    crop, _ = crop_rotated(stripes, np.array([600.0, 450.0]), 4.0, 0, (96, 128))
    assert np.abs(crop.astype(int) - 128).max() <= 1
