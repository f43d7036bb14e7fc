from itertools import pairwise

import pytest

from hierpose_ros.networks.detectors.tiling import MAX_TILE_ASPECT_RATIO, MAX_TILE_COUNT, compute_tile_ranges


@pytest.mark.parametrize(
    ("width", "height", "expected_count"),
    [(1, 1, 1), (200, 1000, 1), (1920, 1080, 1), (800, 400, 1), (1242, 375, 2), (1500, 300, 3)],
)
def test_tiles_cover_the_image_with_overlap(width, height, expected_count):
    ranges = compute_tile_ranges(width, height)
    assert len(ranges) == expected_count
    assert (ranges[0][0], ranges[-1][1]) == (0, width)
    assert all(stop - start <= MAX_TILE_ASPECT_RATIO * height for start, stop in ranges)
    assert all(left[1] - right[0] == pytest.approx(height / 2, abs=1) for left, right in pairwise(ranges))


def test_tile_count_is_bounded():
    ranges = compute_tile_ranges(4000, 10)
    assert len(ranges) == MAX_TILE_COUNT
    assert ranges[-1][1] == 4000
