# All people in one image. An empty array means that the image was processed and nobody was detected.

std_msgs/Header header             # The image's stamp and optical frame.
string camera_name                 # The calibration's name for the camera, or "cam0".
sensor_msgs/CameraInfo camera_info # K and D describe the published image: binning, ROI and rectification are applied.
Pose2D[] people
