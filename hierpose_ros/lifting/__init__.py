"""The lifting stage: from one camera's tracked 2D keypoints to 3D skeletons in the world frame."""
