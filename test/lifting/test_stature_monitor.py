"""A given camera height or floor that contradicts people's size."""

import numpy as np
import pytest
from log_helpers import record_warnings
from scenes import make_camera_pose, make_walker, run_monocular_pipeline

from hierpose_ros.lifting import stature_monitor

POSE = make_camera_pose(height=1.65)


def run_walker(stature=1.72, **settings):
    def make_bodies(time_s):
        return [make_walker(time_s, 5, -1, 90, stature=stature)]

    return run_monocular_pipeline(make_bodies, POSE, 15, on_tf="ground__floor" in settings, **settings)


@pytest.mark.parametrize("settings", [{"ground__camera_height": 5.4}, {"ground__floor": -4}], ids=["feet", "floor"])
def test_giants_are_reported_and_their_covariance_covers_the_error(monkeypatch, settings):
    messages = record_warnings(monkeypatch, stature_monitor)
    people = run_walker(**settings)[-1].people
    assert ["impossibly tall" in message for message in messages] == [True]
    [person] = people.people
    forward = people.views[0].world_from_camera[:3, 2]
    depth_error = (person.position - people.views[0].world_from_camera[:3, 3]) @ forward - 5
    assert (sigma := np.sqrt(forward @ person.position_covariance @ forward)) > 1
    assert abs(depth_error) < 2 * sigma


def test_camera_height_that_leaves_nobody_to_publish_is_reported(monkeypatch):
    messages = record_warnings(monkeypatch, stature_monitor)
    run_walker(ground__camera_height=0.165)
    assert ["impossibly small" in message for message in messages] == [True]


@pytest.mark.parametrize("stature", [0.9, 2.1])
def test_child_and_tall_adult_are_not_reported(monkeypatch, stature):
    messages = record_warnings(monkeypatch, stature_monitor)
    run_walker(stature, ground__camera_height=1.65)
    assert not messages
