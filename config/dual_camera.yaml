# Every setting with its default. Copy this file, edit it, and launch with params_file:=FILE.
# A setting that is commented out is unset. Made by tools/write_settings.py.
/**:
  ros__parameters:
    # What the player publishes: a sequence, an image folder, a video or a bag. For a rig, several, with commas.
    input.source: ""
    # A calibration file. It takes the place of the input's own calibration, and of CameraInfo.
    input.calibration: ""
    # Horizontal field of view in degrees, for a camera that has no calibration.
    # input.fov:
    # Frames a second. Needed where the input has no stamps; where it has, this replaces them.
    # input.fps:
    # Read only this many frames.
    # input.frames:
    # The cameras in a bag that has several, as NAME=TOPIC, with commas.
    input.topic: ""
    # The person detector: `auto`, a name from `hierpose models`, or an ONNX file (D-FINE, DETR or YOLOX).
    pose2d.detector: "auto"
    # The keypoint network: `auto`, a name from `hierpose models`, or a file (RTMPose or BlazePose).
    pose2d.keypoints: "auto"
    # A MiDaS-class ONNX network, to rank people by depth for fusion. Without one, the lifter's depth serves.
    pose2d.depth: ""
    # What describes clothes: a colour `histogram`, or the multi-view paper's `encoder`.
    pose2d.clothing: "histogram"
    # An image that is white where people are to be ignored, or a folder with NAME.png for any of the cameras.
    pose2d.masks: ""
    # Where the networks run: `cpu`, `cuda` or `tensorrt`. One that is missing is an error.
    pose2d.device: "cpu"
    # Most seconds between two runs of the detector. In between, people are followed. Zero is every frame.
    pose2d.detector_period: 0.2
    # How many people get new keypoints in a frame. Near ones come oftener, and nobody waits over half a second.
    pose2d.keypoints_a_frame: 3
    # CPU threads for the networks. Zero takes one a core.
    pose2d.threads: 0
    # Seconds for which somebody who is out of sight keeps their id.
    pose2d.memory: 2.0
    # The ground is the plane z = floor of the world. For a camera whose pose is calibrated or on TF.
    # ground.floor:
    # Use the learned prior. Without it the lifter is the paper's method, which needs no training data.
    lifting.prior: true
    # Fit the joints to the keypoints' rays.
    lifting.reprojection: true
    # Hold each bone near its length.
    lifting.bone_lengths: true
    # Hold shoulders, elbows, hips and knees within their range.
    lifting.angle_limits: true
    # Trust a keypoint less where its joint is behind the torso.
    lifting.occlusion: true
    # Let a person's earlier poses inform the present one.
    lifting.temporal: true
    # Seconds within which somebody who comes back may get their id again.
    fusion.memory: 120.0
    # How many people there are, if that is known. No more ids than that are issued.
    # fusion.head_count:
    # A polygon of the floor, as `x,y x,y x,y` in the world's metres. Nobody outside it is published.
    fusion.region: ""
    # Each node waits for all its inputs, and the player for each result. No frame is lost, as in `hierpose run`.
    graph.lock_step: false
    # Seconds that a live node waits for a late input before it goes on with the latest that it has.
    graph.deadline: 0.1
    # The TF frame in which people are published. Empty means the world frame.
    graph.target_frame: ""
    # Publish a TF frame `body_<id>` for each person.
    graph.body_frames: true
