"""The ROS 2 nodes, one module per executable. Nothing outside this package imports rclpy."""
