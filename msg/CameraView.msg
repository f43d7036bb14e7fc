# One camera's pose and detections in a PoseArray3D.

geometry_msgs/Pose pose # Of the optical frame, in the PoseArray3D's frame.
PoseArray2D detections  # With the stamp of this camera's image.
