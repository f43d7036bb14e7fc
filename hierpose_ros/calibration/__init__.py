"""Extrinsic and temporal calibration of a fixed rig from recordings of walking people."""
