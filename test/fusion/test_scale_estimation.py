"""Bone lengths from triangulation."""

import numpy as np
from rig_simulator import (
    RigSimulator,
)
from scenes import make_circular_walker

from hierpose_ros.body.bones import compute_bone_lengths
from hierpose_ros.body.skeleton import LIMBS


def test_bone_lengths_converge_to_atypical_proportions():
    shoulders, elbows, wrists = LIMBS[:2].T

    def long_armed_body_at(time_s):
        body = make_circular_walker(time_s)
        for joints in (elbows, wrists):
            body[joints] = body[shoulders] + 1.2 * (body[joints] - body[shoulders])
        return body

    simulator = RigSimulator()
    simulator.run(lambda time_s: [long_armed_body_at(time_s)], 4)
    (estimated_lengths,) = simulator.fusion._track_manager.states.bone_lengths
    assert np.allclose(estimated_lengths, compute_bone_lengths(long_armed_body_at(0)), rtol=0.04)
