"""Scores and timings on public data."""
