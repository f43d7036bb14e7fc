"""Camera models, rigid transforms, planes, bounding boxes and the TF buffer."""
