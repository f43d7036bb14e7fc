"""The model catalogue and cache, the inference backends, and the pre- and post-processing of each network family."""
