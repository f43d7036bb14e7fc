# A person's full-body bounding box in one camera's image.

string camera  # The camera_name of one of the views.
float64[4] box # x1, y1, x2, y2 in pixels.
