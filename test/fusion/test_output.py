"""The region of interest."""

import numpy as np

from hierpose_ros.fusion.output import is_inside_polygon, parse_region


def test_region_is_exact_at_georeferenced_coordinates():
    region = parse_region("500000,5400000.2 500004,5400000.2 500004,5400004 500000,5400004")
    points = np.array([[500002, 5400000.19], [500002, 5400000.21]])
    assert is_inside_polygon(points, region).tolist() == [False, True]
