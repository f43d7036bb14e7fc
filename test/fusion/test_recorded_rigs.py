"""Fusion on real recordings."""

import pytest

from benchmarks import scores
from hierpose_ros.api import track


@pytest.mark.parametrize(
    ("camera_names", "min_pcp", "max_mpjpe_mm"),
    [(("cam0", "cam2"), 95.0, 57), (("cam0", "cam4"), 92.0, 72), (("cam2", "cam4"), 94.5, 61)],
    ids=["cam0+cam2", "cam0+cam4", "cam2+cam4"],
)
def test_shelf_pair_is_accurate_and_has_one_id_per_person(data_directory, camera_names, min_pcp, max_mpjpe_mm):
    settings = {"input.calibration": str(data_directory / "shelf/calibration.toml"), "input.fps": 25}
    results = track(*(data_directory / "shelf" / name for name in camera_names), settings=settings)
    lines = [{"frame": index, "people": list(map(vars, result.people))} for index, result in enumerate(results)]
    score = scores.score_multi_view(lines, scores.read_limb_joints(data_directory / "shelf")[:, :3])
    assert score.pcp > min_pcp
    assert score.mpjpe < max_mpjpe_mm
    assert score.switches == 0
    assert len({person["id"] for line in lines for person in line["people"]}) == 4


def test_person_whose_rays_miss_slightly_is_not_published_twice(data_directory):
    """The cameras face each other, and the rays through the woman's keypoints pass about 10 cm apart."""
    directory = data_directory / "pose2sim_demo"
    settings = {"input.calibration": str(directory / "calibration.toml"), "input.frames": 60}
    results = list(track(directory / "multi/cam01.mp4", directory / "multi/cam03.mp4", settings=settings))
    assert {person.id for result in results for person in result.people} == {0, 1, 2}
    assert sum(len(person.boxes) == 2 for person in results[-1].people) == 2
