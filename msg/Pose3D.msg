# One person, in the frame of the enclosing PoseArray3D. Metres, radians and seconds.

# The joints, in COCO's order. Left and right are the person's own.
uint8 NOSE=0
uint8 LEFT_EYE=1
uint8 RIGHT_EYE=2
uint8 LEFT_EAR=3
uint8 RIGHT_EAR=4
uint8 LEFT_SHOULDER=5
uint8 RIGHT_SHOULDER=6
uint8 LEFT_ELBOW=7
uint8 RIGHT_ELBOW=8
uint8 LEFT_WRIST=9
uint8 RIGHT_WRIST=10
uint8 LEFT_HIP=11
uint8 RIGHT_HIP=12
uint8 LEFT_KNEE=13
uint8 RIGHT_KNEE=14
uint8 LEFT_ANKLE=15
uint8 RIGHT_ANKLE=16

uint64 id                      # The track id. It is never reused, also after a node restarts.
float64 confidence             # From 0 to 1.
bool observed                  # False while the track is coasting through an occlusion.

geometry_msgs/Point position   # The mid-hip.
float64[9] position_covariance # Row-major. It excludes the drift of the world frame itself.
geometry_msgs/Vector3 velocity # Relative to the ground, independent of camera motion.
float64[9] velocity_covariance
float64 heading                # The torso's yaw, counterclockwise about the up vector from the x axis.
float64 height                 # Stature.

float64[51] joints             # x, y, z of each joint. Always finite: an occluded joint is inferred.
float64[153] joint_covariances # A row-major 3x3 for each joint, relative to position.
float64[17] joint_sigma        # Each joint's RMS standard deviation over the three axes.

CameraBox[] boxes              # The cameras in which the person is observed or, while occluded, predicted.
