"""The camera's pose in the world frame: from TF, or from monocular visual odometry."""
