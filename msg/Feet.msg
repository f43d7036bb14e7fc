# Ground contact points, estimated from rays and apparent sizes only, so they are independent of the ground estimate.
# Every array has one entry, or one x, y, z, for each id. Lengths are in units of that person's stature.

std_msgs/Header header  # The image's stamp and optical frame.
uint64[] ids
float64[] contacts      # From the camera to the ground under the person.
float64[] range_sigmas  # Of that vector's length, relative.
float64[] height_sigmas # Of its height.
float64[] ups           # The up vector, estimated from the person's pose.
float64[] up_sigmas     # Radians.
