"""Estimation of the ground plane and the metric scale."""
