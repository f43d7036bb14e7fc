"""The indices of the 17 COCO joints in other keypoint layouts, keyed by the layout's keypoint count."""

COCO_INDICES = {
    17: tuple(range(17)),  # COCO
    18: (0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10),  # OpenPose's COCO, with a neck
    25: (0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11),  # BODY_25
    26: tuple(range(17)),  # Halpe
    39: (0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28),  # BlazePose
    133: tuple(range(17)),  # COCO-WholeBody
}
