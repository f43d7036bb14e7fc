"""Hypothesis strategies and settings for the property-based tests."""

from dataclasses import replace

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from scenes import CAMERA
from scipy.spatial.transform import Rotation

from hierpose_ros.geometry.transforms import make_transform

deterministic = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def floats(low, high):
    """Generate floats with six decimal places."""
    return st.floats(low, high).map(lambda value: round(value, 6))


def vectors(max_component):
    """Generate 3-vectors."""
    return st.tuples(*[floats(-max_component, max_component)] * 3).map(np.array)


def transforms():
    """Generate rigid transforms with any rotation."""
    rotations = vectors(3.2).map(lambda vector: Rotation.from_rotvec(vector).as_matrix())
    return st.builds(make_transform, rotations, vectors(50))


def cameras():
    """Generate cameras with plumb-bob, rational and fisheye distortion."""
    plumb_bob = st.tuples(floats(-0.15, 0.15), floats(0, 0.05), *[floats(-0.003, 0.003)] * 2, floats(0.001, 0.01))
    rational = plumb_bob.map(lambda coefficients: (*coefficients, 0.1, 0.02, 0.001))
    fisheye = st.tuples(*[floats(-0.005, 0.01)] * 4)
    return st.one_of(
        st.builds(replace, st.just(CAMERA), fx=floats(700, 2000), distortion=plumb_bob),
        st.builds(replace, st.just(CAMERA), distortion=rational),
        st.builds(replace, st.just(CAMERA), distortion=fisheye, fisheye=st.just(True)),
    )


def corruptions(text):
    """Generate copies of `text` with up to three substrings replaced."""
    replacements = st.text('0123456789-.,:=[]{}"# \nenai', max_size=5)
    edits = st.tuples(st.integers(0, len(text)), st.integers(0, 12), replacements)

    def apply_edits(edits):
        result = text
        for start, length, replacement in edits:
            result = result[:start] + replacement + result[start + length :]
        return result

    return st.lists(edits, max_size=3).map(apply_edits)
