"""Calibration file parsers, one module per format (listed in formats.py), and the resolver."""
