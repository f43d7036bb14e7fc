"""Track scores: the log-likelihood ratio (LLR) that a track is a distinct person, against clutter or a duplicate.

This is a sequential probability ratio test. A track starts at zero and accumulates the evidence of each step. It is
confirmed at CONFIRMATION_SCORE, and deleted below zero.
"""

import numpy as np

from hierpose_ros.fusion.association import UNMATCHED, Affinities
from hierpose_ros.fusion.track_states import CENTER, MULTIVIEW_WINDOW_S, TrackStates
from hierpose_ros.geometry.linalg3 import compute_direction, load_vector
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

CORRELATION_TIME_S = 0.1
"""Observations count as independent once per this time, so that scores do not depend on the frame rate."""
CONFIRMATION_SCORE = 8.0
MAX_SCORE = 24.0
"""The cap bounds the time that it takes to delete an old track which turns out to be a duplicate."""
MIN_SEPARATION_M = 0.3
"""Two tracks whose centers are closer than this may be the same person."""

_DETECTION_LLR = 2.0  # Of one complete observation, against clutter.
_COMPLEMENTARY_VIEWS_LLR = 1.5  # For a duplicate, when it is observed by exactly the cameras that miss the original.


@compile_kernel
def compute_evidence(states: TrackStates, matches: Array, affinities: Affinities, completeness: Array) -> Array:
    """Return each track's LLR (T,) in this step, against the likeliest alternative. It is zero if unobserved.

    The alternatives are clutter, and each recently updated track in an earlier row. `matches` (T, C) holds the
    observation indices, and `completeness` (M,) each observation's fraction of the limb joints.
    """
    evidence = np.zeros(len(matches))
    for track in range(len(matches)):
        if matches[track].max() == UNMATCHED:
            continue
        evidence[track] = _compute_llr_against_clutter(matches[track], affinities, completeness)
        center = load_vector(states.points[track], CENTER)
        for other in range(track):
            if states.time_since_update_s[other] < MULTIVIEW_WINDOW_S:
                evidence[track] = min(evidence[track], -_compute_duplicate_llr(matches, affinities, track, other))
                if compute_direction(center, load_vector(states.points[other], CENTER))[1] < MIN_SEPARATION_M:
                    evidence[track] = min(evidence[track], 0.0)
    return evidence


@compile_kernel
def _compute_llr_against_clutter(group: Array, affinities: Affinities, completeness: Array) -> float:
    """Return the LLR of the best observation in `group` (C,), plus that of its best pair of observations."""
    detection_llr = 0.0
    pair_llr = 0.0
    for first in group:
        if first != UNMATCHED:
            detection_llr = max(detection_llr, _DETECTION_LLR * completeness[first] ** 2)
            for second in group:
                if second > first:
                    weight = min(completeness[first], completeness[second]) ** 2
                    pair_llr = max(pair_llr, weight * affinities.pairs[first, second])
    return detection_llr + pair_llr


@compile_kernel
def _compute_duplicate_llr(matches: Array, affinities: Affinities, track: int, other: int) -> float:
    """Return the mean LLR that the observations of `track` belong to `other`. It is -inf if a camera observes both."""
    llr_sum = 0.0
    observation_count = 0
    for camera, index in enumerate(matches[track]):
        if index == UNMATCHED:
            continue
        if matches[other, camera] != UNMATCHED:
            return -np.inf
        observation_count += 1
        # Proximity to a track can refute a duplicate but not prove one, because people stand close together.
        if other < len(affinities.tracks):
            llr_sum += min(affinities.tracks[other, index], 0.0)
        for other_index in matches[other]:
            if other_index != UNMATCHED:
                llr_sum += affinities.pairs[index, other_index]
    return llr_sum / observation_count + _COMPLEMENTARY_VIEWS_LLR
