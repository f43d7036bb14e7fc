"""Each compiled kernel against NumPy."""

import numpy as np
import pytest
from finite_differences import compute_numerical_jacobian
from hypothesis import given
from strategies import deterministic, transforms, vectors

from hierpose_ros.geometry import linalg3

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 3))
M, N = RNG.normal(size=(2, 3, 3))
DIRECTION = B / np.linalg.norm(B)
PROJECTOR = np.eye(3) - np.outer(DIRECTION, DIRECTION)
CASES = [
    (linalg3.add_vectors, (A, B), A + B),
    (linalg3.add_vectors, (A, B, 0.3), A + 0.3 * B),
    (linalg3.subtract_vectors, (A, B), A - B),
    (linalg3.scale_vector, (A, 0.3), 0.3 * A),
    (linalg3.dot, (A, B), A @ B),
    (linalg3.cross, (A, B), np.cross(A, B)),
    (linalg3.reject_component, (A, DIRECTION), PROJECTOR @ A),
    (linalg3.add_matrices, (M, N, 0.3), M + 0.3 * N),
    (linalg3.subtract_matrices, (M, N), M - N),
    (linalg3.scale_matrix, (M, 0.3), 0.3 * M),
    (linalg3.outer_product, (A,), np.outer(A, A)),
    (linalg3.make_orthogonal_projector, (DIRECTION,), PROJECTOR),
    (linalg3.apply_matrix, (M, A), M @ A),
    (linalg3.transpose_matrix, (M,), M.T),
    (linalg3.multiply_matrices, (M, N), M @ N),
]


def to_tuple(value):
    return float(value) if np.ndim(value) == 0 else tuple(map(to_tuple, value))


@pytest.mark.parametrize(("kernel", "arguments", "expected"), CASES, ids=[case[0].__name__ for case in CASES])
def test_kernel_matches_numpy(kernel, arguments, expected):
    assert np.allclose(kernel(*map(to_tuple, arguments)), expected, rtol=1e-12, atol=1e-12)


def test_bilinear_form_matches_numpy():
    assert linalg3.evaluate_bilinear_form(M, to_tuple(A), to_tuple(B)) == pytest.approx(A @ M @ B)


def test_load_and_store_copy_rows():
    array = np.zeros((3, 3))
    linalg3.store_matrix(array, linalg3.load_matrix(M))
    linalg3.store_vector(array, 1, linalg3.load_vector(N, 2))
    assert np.array_equal(array, [M[0], N[2], M[2]])


def test_direction_matches_numpy_and_is_finite_for_coincident_points():
    direction, distance = linalg3.compute_direction(to_tuple(A), to_tuple(B))
    assert distance == pytest.approx(np.linalg.norm(B - A))
    assert np.allclose(direction, (B - A) / np.linalg.norm(B - A))
    assert linalg3.compute_direction(to_tuple(A), to_tuple(A))[0] == (0, 0, 0)


def test_normalization_gradient_matches_finite_differences():
    expected = compute_numerical_jacobian(lambda increment: A @ (B + increment) / np.linalg.norm(B + increment), 3)
    gradient = linalg3.backpropagate_normalization(to_tuple(A), to_tuple(DIRECTION), np.linalg.norm(B))
    assert np.allclose(gradient, expected, atol=1e-8)


@deterministic
@given(transforms(), vectors(2).map(np.exp))
def test_inverse_of_any_covariance_matches_numpy_and_is_exactly_symmetric(transform, variances):
    covariance = transform[:3, :3] * variances @ transform[:3, :3].T
    inverse = np.array(linalg3.invert_symmetric_matrix(to_tuple(covariance)))
    assert np.allclose(inverse, np.linalg.inv(covariance))
    assert np.array_equal(inverse, inverse.T)
