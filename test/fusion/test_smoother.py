"""Offline smoothing of fused tracks."""

import numpy as np
import pytest
from rig_simulator import FPS, RigSimulator, compute_joint_errors, make_lone_walker
from scenes import make_body, make_circular_walker

from hierpose_ros.body.skeleton import compute_heading
from hierpose_ros.fusion.smoother import smooth_tracks


def test_smoothing_interpolates_across_an_occlusion():
    results = RigSimulator().run(lambda time_s: [] if 2 < time_s < 3 else make_lone_walker(time_s), 5)
    smoothed = smooth_tracks(results)
    causal_errors = compute_joint_errors(results, make_circular_walker)
    smoothed_errors = compute_joint_errors(smoothed, make_circular_walker)
    assert smoothed_errors.max() < 0.6 * causal_errors.max()

    # The uncertainty peaks in the middle of the gap, instead of at its end.
    causal_variances, smoothed_variances = (
        np.array([np.trace(result.people[0].position_covariance) for result in sequence])
        for sequence in (results, smoothed)
    )
    assert smoothed_variances.argmax() / FPS == pytest.approx(2.5, abs=0.15)
    assert smoothed_variances.max() < 0.5 * causal_variances.max()
    for result in smoothed:
        assert result.people[0].heading == pytest.approx(compute_heading(result.people[0].joints, result.up))


def test_smoothed_track_ends_at_its_last_observation():
    results = RigSimulator().run(lambda time_s: [make_body(0, 0)] if time_s < 1 else [], 2)
    assert all(result.people for result in results)
    assert [len(result.people) for result in smooth_tracks(results)] == [1] * FPS + [0] * FPS
