import numpy as np

from hierpose_ros.geometry import boxes as box_ops

BOX = np.array([[0.0, 0.0, 10.0, 20.0]])


def test_iou_of_identical_overlapping_and_disjoint_boxes():
    others = np.array([[0, 0, 10, 20], [5, 0, 15, 20], [30, 30, 40, 40]])
    assert np.allclose(box_ops.compute_iou(BOX, others), [[1, 1 / 3, 0]])


def test_only_the_box_with_the_lower_bottom_edge_occludes():
    nearer = np.array([[5.0, 0.0, 15.0, 30.0]])
    assert np.allclose(box_ops.compute_occluded_fractions(BOX, nearer), [0.5])
    assert np.allclose(box_ops.compute_occluded_fractions(nearer, BOX), [0])


def test_points_are_tested_against_any_number_of_boxes():
    points = np.array([[5.0, 5.0], [11.0, 5.0]])
    assert box_ops.contains_points(BOX, points).tolist() == [True, False]
    assert box_ops.contains_points(np.zeros((0, 4)), points).tolist() == [False, False]
