"""Training, export and quantization of the person detector and the keypoint network."""
