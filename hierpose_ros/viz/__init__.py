"""Rendering: image overlays, the video dashboard, and the scene geometry shared with the markers."""
