"""Camera sources, calibration files and result writers."""
