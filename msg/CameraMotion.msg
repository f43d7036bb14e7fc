# The camera pose for one image, and the road points that the odometry triangulated.

std_msgs/Header header                # The image's stamp and optical frame.
string world_frame
float64[16] world_from_camera         # Row-major. A matrix, because a quaternion round trip is not exact.
float64[36] covariance                # Of position and rotation in the world's axes: the sum over all steps so far.
uint64 world_epoch                    # Changes when the world frame is re-initialized, and the pose jumps.

geometry_msgs/Vector3 mounting_up     # In the optical frame. Of length 1 if the tilt is known, and 0.5 if assumed.
float64 mounting_height               # Metres above the ground. Zero if unknown.

# Candidate road points, in camera heights.
uint64 unit_epoch                     # Changes when visual odometry starts a new map.
float64[] road_rays                   # x, y, z per point, in the optical frame, with z = 1.
float64[] road_inverse_depths
float64[] road_sigmas                 # Of the inverse depths.
