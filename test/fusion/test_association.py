"""Joint association of tracks and observations."""

from itertools import combinations, permutations, product

import numpy as np
import pytest
from rig_simulator import CAMERA_PAIR, RigSimulator
from scenes import make_body, project_keypoints

from hierpose_ros.fusion.association import UNMATCHED, Affinities, associate_observations, compute_affinities
from hierpose_ros.fusion.costs import compute_pair_costs
from hierpose_ros.fusion.observations import collect_observations

CAMERA_INDICES = np.array([0, 0, 1, 1])


def compute_partition_score(groups, affinities):
    """Return the sum of the affinities within `groups`, which have a track and an observation from every camera."""
    return sum(
        affinities.tracks[track, list(group)].sum() + sum(affinities.pairs[pair] for pair in combinations(group, 2))
        for track, group in enumerate(groups)
    )


@pytest.mark.parametrize("ambiguous_camera", [0, 1])
def test_other_view_overrules_an_ambiguous_camera(ambiguous_camera):
    person_indices = np.array([0, 1, 0, 1])
    tracks = np.where(np.arange(2)[:, None] == person_indices, 9.0, 1.0)
    tracks[:, ambiguous_camera == CAMERA_INDICES] = [[8, 9], [9, 8]]
    pairs = np.where(person_indices[:, None] == person_indices, 10.0, -15.0)
    assert associate_observations(Affinities(tracks, pairs), CAMERA_INDICES, 2).tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("seed", range(5))
def test_partition_score_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    person_indices = np.concatenate([rng.permutation(3) for _ in range(3)])
    noise = rng.normal(0, 3, (9, 9))
    affinities = Affinities(
        np.where(np.arange(3)[:, None] == person_indices, 9.0, 4.0) + rng.normal(0, 3, (3, 9)),
        np.where(person_indices[:, None] == person_indices, 10.0, -5.0) + (noise + noise.T) / 2,
    )
    partitions = product(*(permutations(range(start, start + 3)) for start in (0, 3, 6)))
    expected_score = max(compute_partition_score(zip(*columns, strict=True), affinities) for columns in partitions)
    groups = associate_observations(affinities, np.repeat(range(3), 3), 3)
    assert compute_partition_score(groups, affinities) == pytest.approx(expected_score)


def test_observation_whose_rays_miss_leaves_the_track():
    affinities = Affinities(np.array([[9.0, 5.0]]), np.full((2, 2), -15.0))
    assert associate_observations(affinities, np.array([0, 1]), 2).tolist() == [[0, UNMATCHED], [UNMATCHED, 1]]


def test_crowd_without_tracks_is_grouped_by_person():
    person_count = 50
    camera_count = 16
    person_indices = np.tile(range(person_count), camera_count)
    pairs = np.where(person_indices[:, None] == person_indices, 10.0, -15.0)
    affinities = Affinities(np.zeros((0, len(pairs))), pairs)
    groups = associate_observations(affinities, np.repeat(range(camera_count), person_count), camera_count)
    assert sorted(person_indices[groups].tolist()) == [[index] * camera_count for index in range(person_count)]


def test_track_affinity_decreases_without_a_floor_beyond_the_gate():
    affinities = compute_affinities(np.array([[2.0, 22.0, 60.0, 1000.0]]), np.zeros((4, 4)))
    assert affinities.tracks[0] == pytest.approx([10, 0, -11, -42], abs=0.1)


@pytest.mark.parametrize(("offset_px", "max_aligned_cost"), [(0, 1.0), (17, 2.8)])
def test_offset_common_to_all_joints_adds_little_to_the_aligned_cost(offset_px, max_aligned_cost):
    simulator = RigSimulator()
    keypoints = {name: project_keypoints([make_body(0, 0)], pose) for name, pose in CAMERA_PAIR.items()}
    keypoints["cam1"][..., 1] += offset_px
    views = [simulator.lift_view(name, 0, view_keypoints) for name, view_keypoints in keypoints.items()]
    costs = compute_pair_costs(collect_observations(views, views[0].stamp, np.ones(2))[0])
    assert costs[0, 1] < max_aligned_cost
