"""Whether a person who returns gets their previous id."""

import numpy as np
import pytest
from rig_simulator import RigSimulator, get_published_ids
from scenes import make_body, make_camera_ring

RED, BLUE = np.eye(2)
EXIT_TIME_S = 1.5


def simulate_return(
    *, absence_s=5, exit_position=(0, 0), entry_position=(1, 1), stature=1.72, clothing=(RED, RED), **settings
):
    """Return the ids published after person 0 has left and a person has entered. `clothing` is each one's."""
    entry_time_s = EXIT_TIME_S + absence_s

    def bodies_at(time_s):
        if time_s < EXIT_TIME_S:
            return [make_body(*exit_position)]
        return [make_body(*entry_position, stature=stature)] if time_s > entry_time_s else []

    simulator = RigSimulator(make_camera_ring(-45, 135, radius=8), **settings)
    results = simulator.run(bodies_at, entry_time_s + 1, clothing_at=lambda time_s: clothing[time_s > entry_time_s])
    return get_published_ids(results[-1:])


def test_returning_person_is_reidentified():
    assert simulate_return() == {0}


def test_head_count_reidentifies_without_clothing():
    assert simulate_return(clothing=(None, None), fusion__head_count=1) == {0}


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"clothing": (RED, BLUE)}, id="different clothing"),
        pytest.param({"clothing": (None, None)}, id="no clothing descriptor"),
        pytest.param({"stature": 1.4}, id="different stature"),
        pytest.param({"absence_s": 2.6, "exit_position": (-3.2, -3.0), "entry_position": (2.0, 2.4)}, id="too far"),
        pytest.param({"fusion__memory": 3}, id="gallery entry expired"),
    ],
)
def test_uncertain_match_gets_a_new_id(options):
    assert simulate_return(**options) == {1}


def test_match_with_two_gallery_entries_gets_a_new_id():
    def bodies_at(time_s):
        if time_s < 1:
            return [make_body(0, 1), make_body(0, -1)]
        return [make_body(0, 0)] if time_s > 6 else []

    results = RigSimulator().run(bodies_at, 7, clothing_at=lambda _: RED)
    assert get_published_ids(results[-1:]) == {2}
