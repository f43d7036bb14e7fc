# The ground plane in one camera's optical frame, and the metric scale.

std_msgs/Header header  # The image's stamp and optical frame.
float64[4] coefficients # a, b, c, d of ax + by + cz + d = 0. (a, b, c) points up, so d is the camera's height.
float64[16] covariance  # Row-major.
string scale_source     # The source of metric scale. Empty while there is none: the plane is then the prior.

float64 metres_per_unit # The length of the visual odometry's unit. Zero while unknown.
uint64 unit_epoch       # The CameraMotion.unit_epoch to which metres_per_unit applies.
