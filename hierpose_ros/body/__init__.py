"""The body model: skeleton, proportions, joint limits, keypoint layouts and the pose solver."""
