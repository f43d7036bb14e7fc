"""Kalman filtering and smoothing, shared by lifting and fusion."""
