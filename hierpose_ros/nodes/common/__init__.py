"""Infrastructure that the nodes share. `diagnostics`, `liveness` and `synchronizer` do not import ROS."""
