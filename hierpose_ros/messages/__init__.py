"""Conversions between records and ROS messages. They need no ROS installation."""
