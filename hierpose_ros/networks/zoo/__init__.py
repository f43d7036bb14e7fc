"""The catalogue of downloadable networks, and the download cache."""
