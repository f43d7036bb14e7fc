"""Regression limits on the scores of `hierpose run` on public data. `python -m benchmarks.accuracy` prints them."""

from dataclasses import dataclass, field
from math import inf

import pytest
from conftest import require_module, run_hierpose

from benchmarks.datasets import YOLOX_NANO, list_sequences
from benchmarks.scores import read_lines


@dataclass(frozen=True)
class Case:
    sequence_name: str
    limits: dict[str, tuple[float, float]]
    """The minimum and maximum of each guarded score."""
    overrides: dict[str, object] = field(default_factory=dict)
    """Settings on top of the sequence's own. `{data}` in a value stands for the data directory."""


def at_most(maximum):
    return -inf, maximum


def at_least(minimum):
    return minimum, inf


FAST_DETECTOR = {"pose2d.detector": f"{{data}}/{YOLOX_NANO}"}
FAST_NETWORKS = FAST_DETECTOR | {"pose2d.near_keypoints": "none"}

# The comment after a limit is the measured score. Keep each limit within about 15 % of it.
CASES = {
    "kitti_0017": Case(
        "kitti/0017",
        {
            "hota": at_least(55),  # 59.7
            "visible_recall": at_least(0.94),  # 0.981
            "distance_error": at_most(0.68),  # 0.588
            "recall": at_least(0.8),  # 0.859
            "coverage_near": at_least(0.85),  # 0.951
            "coverage_middle": at_least(0.9),  # 0.975
            "coverage_far": at_least(0.9),  # 0.972
            # Coverage alone would accept an inflated covariance.
            "sigma_near": at_most(0.31),  # 0.269
            "sigma_middle": at_most(0.65),  # 0.563
            "sigma_far": at_most(1.55),  # 1.354
            "camera_travel": at_most(0.01),  # 0.0
        },
    ),
    "kitti_0013_fast_networks": Case(
        "kitti/0013",
        {
            "hota": at_least(48),  # 52.8
            "visible_recall": at_least(0.77),  # 0.830
            "distance_error": at_most(0.78),  # 0.673
            "recall": at_least(0.65),  # 0.715
        },
        FAST_NETWORKS,
    ),
    "kitti_odometry_00": Case("odometry/00", {"drift": at_most(1.02)}, FAST_NETWORKS),  # 0.879
    "kitti_odometry_01": Case("odometry/01", {"drift": at_most(1.28)}, FAST_NETWORKS),  # 1.111
    "kitti_stills": Case(
        "kitti-stills/keypoints",
        {
            "distance_error": at_most(1.04),  # 0.944
            "recall": at_least(0.98),  # 1.0
            "coverage": at_least(0.93),  # 0.985
            "sigma": at_most(1.3),  # 1.132
        },
    ),
    "shelf_one_view": Case(
        "shelf/cam2",
        {
            "mpjpe": at_most(74),  # 68.0
            "pa_mpjpe": at_most(53),  # 48.4
            "root_error": at_most(93),  # 83.3
            "switches": at_most(0),  # 0
            "recall": at_least(0.98),  # 1.0
        },
    ),
    "shelf_one_view_without_prior": Case(
        "shelf/cam2",
        {
            "mpjpe": at_most(80),  # 72.8
            "pa_mpjpe": at_most(57),  # 51.2
            "root_error": at_most(82),  # 73.1
            "recall": at_least(0.98),  # 1.0
        },
        {"lifting.prior": False},
    ),
    "shelf_two_views": Case(
        "shelf-rig/cam0+cam2",
        {
            "mpjpe": at_most(56),  # 51.0
            "root_error": at_most(61),  # 54.1
            "pcp": at_least(94),  # 95.8
            "switches": at_most(0),  # 0
            "recall": at_least(0.98),  # 1.0
        },
    ),
    "humaneva_two_views": Case(
        "humaneva-rig/C2+C3",
        {
            "mpjpe": at_most(94),  # 83.8
            "pcp": at_least(85),  # 92.6
            "recall": at_least(0.98),  # 1.0
        },
        FAST_DETECTOR | {"input.frames": 40},
    ),
    "mupots_keypoints": Case(
        "mupots-keypoints/TS7",
        {
            "mpjpe": at_most(67),  # 60.6
            "pa_mpjpe": at_most(50),  # 45.2
            "root_error": at_most(180),  # 159.4
            "pcp": at_least(94),  # 97.6
            "recall": at_least(0.98),  # 1.0
        },
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_scores_are_within_their_limits(case, data_directory, tmp_path, request):
    sequence = list_sequences(data_directory)[case.sequence_name]
    if sequence.has_images:
        request.getfixturevalue("default_inference")
    if sequence.read_tracking_truth:
        require_module("trackeval")
    overrides = {name: str(value).format(data=data_directory) for name, value in case.overrides.items()}
    run_hierpose("run", *sequence.inputs, "--out", tmp_path, settings={**sequence.settings, **overrides})

    scores = sequence.score(read_lines(tmp_path))
    violations = {
        name: f"{scores[name]:.3f} is outside [{minimum}, {maximum}]"
        for name, (minimum, maximum) in case.limits.items()
        if not minimum <= scores[name] <= maximum
    }
    assert violations == {}
