"""The table of observations."""

from dataclasses import replace

import numpy as np
from rig_simulator import (
    CAMERA_PAIR,
    RigSimulator,
)
from scenes import make_body, project_keypoints

from hierpose_ros.fusion.observations import collect_observations


def test_depth_ranks_reorder_the_neck_ranges():
    def get_neck_ranges(view):
        observations, _ = collect_observations([view], view.stamp, np.ones(1))
        return observations.neck_ranges.tolist()

    keypoints = project_keypoints([make_body(2, 0.5), make_body(-2, -0.5)], CAMERA_PAIR["cam0"])
    view = RigSimulator().lift_view("cam0", 0, keypoints)
    near_range, far_range = get_neck_ranges(view)
    assert near_range < far_range

    people_2d = view.views[0].people
    reverse_ranked = tuple(replace(person, depth_rank=2 - person.id) for person in people_2d.people)
    ranked_view = replace(view, views=(replace(view.views[0], people=replace(people_2d, people=reverse_ranked)),))
    assert get_neck_ranges(ranked_view) == [far_range, near_range]
