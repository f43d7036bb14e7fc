"""People in an image: boxes, keypoints, clothing and lasting ids."""
