import numpy as np
import pytest
from scenes import make_camera_pose, make_walker, run_monocular_pipeline

from hierpose_ros.body.skeleton import compute_mid_hip
from hierpose_ros.config import Settings
from hierpose_ros.lifting import smoother
from hierpose_ros.lifting.smoother import smooth_tracks
from hierpose_ros.lifting.stage import LiftingStage
from hierpose_ros.utils.arrays import compute_norm

FPS = 25
FRAME_COUNT = 70


def make_bodies(time):
    return [make_walker(time, 9, -2, 100)]


def run_with_missing_frames(missing_frames):
    """Return the causal and the smoothed People3D of one walker who is not detected in `missing_frames`."""
    results = run_monocular_pipeline(
        make_bodies,
        make_camera_pose(),
        FRAME_COUNT,
        fps=FPS,
        noise=2,
        edit=lambda frame, keypoints: keypoints[:0] if frame in missing_frames else keypoints,
    )
    return [result.people for result in results], list(smooth_tracks(results, LiftingStage(Settings())))


def test_smoothing_interpolates_a_gap_and_has_less_error_variance_than_filtering():
    gap = range(30, 40)
    causal, smoothed = run_with_missing_frames(gap)
    assert [len(result.people) for result in smoothed] == [1] * FRAME_COUNT
    assert [frame for frame, result in enumerate(smoothed) if not result.people[0].observed] == list(gap)
    assert compute_norm(smoothed[35].people[0].position - compute_mid_hip(make_bodies(35 / FPS)[0])) < 0.3

    def compute_error_sigma(results):
        frames = [frame for frame in range(FRAME_COUNT) if frame not in gap]
        errors = [results[frame].people[0].joints - make_bodies(frame / FPS)[0] for frame in frames]
        return compute_norm(np.std(errors, axis=0)).mean()

    assert compute_error_sigma(smoothed) < 0.7 * compute_error_sigma(causal)


def test_smoothed_track_ends_at_its_last_observation():
    causal, smoothed = run_with_missing_frames(range(60, FRAME_COUNT))
    assert len(causal[60].people) == 1
    assert [len(result.people) for result in smoothed] == [1] * 60 + [0] * 10


def test_windowed_smoothing_matches_smoothing_the_whole_recording(monkeypatch):
    _, expected = run_with_missing_frames(())
    monkeypatch.setattr(smoother, "_WINDOW_S", 2.0)
    monkeypatch.setattr(smoother, "_WINDOW_MARGIN_S", 0.8)
    _, windowed = run_with_missing_frames(())
    assert [result.stamp for result in windowed] == [result.stamp for result in expected]
    for result, expected_result in zip(windowed, expected, strict=True):
        assert result.people[0].joints == pytest.approx(expected_result.people[0].joints, abs=0.1)
