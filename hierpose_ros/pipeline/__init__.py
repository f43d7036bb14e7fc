"""The stages connected in one process, in the same order as the ROS 2 graph."""
