from dataclasses import replace

import numpy as np
from exact_results import FPS, make_exact_results
from scenes import make_camera_ring

from hierpose_ros.calibration.camera_tracks import CameraTracks, choose_sample_times

POSE = make_camera_ring(0)["cam0"]


def replace_id(result, person_id):
    view = result.views[0]
    people_2d = replace(view.people, people=(replace(view.people.people[0], id=person_id),))
    return replace(result, people=(replace(result.people[0], id=person_id),), views=(replace(view, people=people_2d),))


def test_time_derivative_is_as_precise_for_the_thousandth_track_as_for_the_first():
    results = make_exact_results(POSE, 4)
    tracks = CameraTracks([replace_id(result, person_id) for person_id in range(1000) for result in results], 0)
    track_indices = np.array([0, 999])
    times_s = np.full(2, 1.5 / FPS)
    before, after = (tracks.interpolate_tracks(track_indices, times_s + step_s).rays for step_s in (0, 1e-8))
    derivatives = (after - before) / 1e-8
    assert np.abs(derivatives[0]).max() > 0.01
    assert np.allclose(derivatives[1], derivatives[0], atol=1e-4)


def test_track_is_not_visible_in_a_gap_or_outside_its_time_range():
    results = make_exact_results(POSE, 40)
    tracks = CameraTracks(results[:10] + results[30:], 0)
    time_indices, _ = tracks.find_visible_tracks(np.array([-0.1, 0.22, 1.0, 1.72, 2.1]))
    assert time_indices.tolist() == [1, 3]


def test_sample_times_are_uniform_between_frames():
    times_s = choose_sample_times([CameraTracks(make_exact_results(POSE, 40), 0)], [0.0], 300, 450)
    assert len(times_s) == 300
    assert np.histogram(times_s * FPS % 1, 4, (0, 1))[0].min() > 50


def test_sample_times_are_fewer_in_a_crowd():
    tracks = CameraTracks(make_exact_results(POSE, 40, person_count=3), 0)
    assert len(choose_sample_times([tracks], [0.0], 300, 450)) == 150
