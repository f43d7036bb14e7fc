"""Each compiled kernel against NumPy, SciPy or a known warp."""

import numpy as np
import pytest
from scipy.ndimage import affine_transform, gaussian_filter, map_coordinates

from hierpose_ros.odometry.patches import (
    align_patches,
    compute_correlation,
    extract_templates,
    sample_bilinear,
    sample_patch,
)

IMAGE = (128 + 300 * gaussian_filter(np.random.default_rng(0).normal(size=(80, 120)), 2)).astype(np.float32)
WARP = np.array([[1.05, 0.04], [-0.03, 0.96]])


def standardize_patch(values):
    return ((values - values.mean()) / values.std()).astype(np.float32).ravel()


def test_bilinear_sampling_matches_scipy():
    points = np.random.default_rng(1).uniform(0, (119, 79), (50, 2))
    expected = map_coordinates(IMAGE, points.T[::-1], order=1)
    assert np.allclose([sample_bilinear(IMAGE, x, y) for x, y in points], expected, atol=1e-3)


def test_correlation_matches_numpy():
    first = IMAGE[10:21, 10:21]
    second = IMAGE[11:22, 12:23]
    expected = np.corrcoef(first.ravel(), second.ravel())[0, 1]
    assert compute_correlation(standardize_patch(first), standardize_patch(second)) == pytest.approx(expected, abs=1e-5)


def test_warped_patch_matches_scipy():
    center = np.array([50.3, 40.8])
    offsets = np.stack(np.meshgrid(np.arange(10) - 4.5, np.arange(6) - 2.5), axis=-1).reshape(-1, 2)
    expected = standardize_patch(map_coordinates(IMAGE, (center + offsets @ WARP.T).T[::-1], order=1))
    patch = np.empty(60, np.float32)
    assert sample_patch(IMAGE, center, WARP, patch, 10)
    assert np.allclose(patch, expected, atol=1e-4)


@pytest.mark.parametrize("center", [(4.9, 40), (114.0, 40), (60, 4.9), (60, 74.0), (np.nan, 40)])
def test_patch_outside_the_image_is_rejected(center):
    assert not sample_patch(IMAGE, np.array(center, float), np.eye(2), np.empty(121, np.float32), 11)


def test_alignment_recovers_an_affine_warp_despite_an_exposure_change():
    pixels = np.stack(np.meshgrid(np.arange(25.0, 100, 15), np.arange(25.0, 60, 15)), axis=-1).reshape(-1, 2)
    # SciPy takes the inverse mapping, in (row, column) order.
    warped_image = 0.5 * affine_transform(IMAGE, np.linalg.inv(WARP)[::-1, ::-1]) + 20
    expected_pixels = pixels @ WARP.T
    templates, inverse_hessians = extract_templates(IMAGE, pixels)
    aligned_pixels = expected_pixels + np.array([0.9, -0.7])
    warps = np.tile(np.eye(2), (len(pixels), 1, 1))
    correlations = align_patches(warped_image, templates, inverse_hessians, aligned_pixels, warps)
    assert np.abs(aligned_pixels - expected_pixels).max() < 0.1
    assert np.allclose(warps.mean(0), WARP, atol=0.01)
    assert correlations.min() > 0.98
