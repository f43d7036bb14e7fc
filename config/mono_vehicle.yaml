# Every setting with its default. Copy this file, edit it, and launch with params_file:=FILE.
# A setting that is commented out is unset. Made by tools/write_settings.py.
/**:
  ros__parameters:
    input:
      # What the player publishes: a dataset sequence, an image folder, a video or a bag.
      source: ""
      # A calibration file. It takes the place of the input's own calibration, and of CameraInfo.
      calibration: ""
      # Horizontal field of view in degrees, for a camera that has no calibration.
      # fov:
      # Frames a second. Needed where the input has no stamps; where it has, this replaces them.
      # fps:
      # Read only this many frames.
      # frames:
      # The camera in a bag that has several, as NAME=TOPIC.
      topic: ""
      # The pictures are unrelated: nothing is tracked, and everyone is published at once.
      stills: false
    pose2d:
      # The person detector: `auto`, a name from `hierpose models`, or an ONNX file (D-FINE, DETR or YOLOX).
      detector: "auto"
      # The keypoint network: `auto`, a name from `hierpose models`, or a file (RTMPose or BlazePose).
      keypoints: "auto"
      # CPU threads for the networks. Zero takes one a core.
      threads: 0
      # Seconds for which somebody who is out of sight keeps their id.
      memory: 2.0
    odometry:
      # `visual`, `tf`, an Odometry `/topic`, KITTI's `oxts`, or `static`. `auto` is TF if there is any, or visual.
      source: "auto"
      # The world frame of a moving camera.
      frame: "odom"
      # The vehicle's frame. Where TF links it to the camera, its z axis is the first guess of up.
      base_frame: "base_link"
    ground:
      # Metres above the ground. Unset, it comes from `footprint_frame` on TF, or else from people's stature.
      # camera_height:
      # A frame that lies on the ground, as in REP-120.
      footprint_frame: "base_footprint"
      # The ground is the plane z = floor of the world. For a camera whose pose is calibrated or on TF.
      # floor:
    lifting:
      # Use the learned prior. Without it the lifter is the paper's method, which needs no training data.
      prior: true
      # Fit the joints to the keypoints' rays.
      reprojection: true
      # Hold each bone near its length.
      bone_lengths: true
      # Hold shoulders, elbows, hips and knees within their range.
      angle_limits: true
      # Trust a keypoint less where its joint is behind the torso.
      occlusion: true
      # Let a person's earlier poses inform the present one.
      temporal: true
    graph:
      # Each node waits for all its inputs, and the player for each result. No frame is lost, as in `hierpose run`.
      lock_step: false
      # Seconds that a live node waits for a late input before it goes on with the latest that it has.
      deadline: 0.1
      # The TF frame in which the lifting node publishes people. Empty means the world frame.
      target_frame: ""
