# All people around the rig at one stamp. An empty array means that nobody was detected.
# Without usable input, nothing is published, and /diagnostics gives the reason.

std_msgs/Header header        # The image's stamp, and the frame of everything below.
Pose3D[] people
CameraView[] views            # The 2D observations, so that later stages need no images.

bool has_ground               # False while the ground is unknown.
float64[4] ground             # a, b, c, d of ax + by + cz + d = 0. (a, b, c) is the unit vector that points up.
float64[16] ground_covariance # Row-major.
