# One person in one image. Pixels, in the image that the enclosing PoseArray2D's camera_info describes.

uint64 id           # The track id. It is never reused for another person.
float64 confidence  # From 0 to 1.
bool observed       # False while occluded: box and keypoints are then predictions, and every score is zero.
float64[4] box      # x1, y1, x2, y2.
float64[] keypoints # x, y of each keypoint. The first 17 are COCO's, in the order that Pose3D lists.
float64[] scores    # From 0 to 1, for each keypoint. Zero means not detected.
float64[] clothing  # A unit-length appearance descriptor, compared by cosine similarity. Empty without an image.
uint32 depth_rank   # The rank of the neck's depth by the optional depth network; 1 is nearest. Zero without one.
