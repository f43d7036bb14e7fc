"""Readers of camera data, one module per format (listed in formats.py), and the sources built on them."""
