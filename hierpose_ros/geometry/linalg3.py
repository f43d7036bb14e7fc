"""Linear algebra on 3-vectors and 3x3 matrices for Numba kernels.

Values are tuples, which need no heap allocation, unlike small arrays. A matrix is a tuple of its rows.
"""

import math

from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

type Vector = tuple[float, float, float]
type Matrix = tuple[Vector, Vector, Vector]

ZERO_VECTOR = (0.0, 0.0, 0.0)
ZERO_MATRIX = ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
IDENTITY_MATRIX = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


@compile_kernel
def load_vector(array: Array, index: int) -> Vector:
    """Return row `index` of `array` (N, 3)."""
    return array[index, 0], array[index, 1], array[index, 2]


@compile_kernel
def store_vector(array: Array, index: int, value: Vector) -> None:
    """Write `value` to row `index` of `array` (N, 3)."""
    array[index, 0], array[index, 1], array[index, 2] = value


@compile_kernel
def add_vectors(a: Vector, b: Vector, scale: float = 1.0) -> Vector:
    """Return a + scale * b."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@compile_kernel
def subtract_vectors(a: Vector, b: Vector) -> Vector:
    """Return a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compile_kernel
def scale_vector(a: Vector, scale: float) -> Vector:
    """Return scale * a."""
    return scale * a[0], scale * a[1], scale * a[2]


@compile_kernel
def dot(a: Vector, b: Vector) -> float:
    """Return the dot product of a and b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compile_kernel
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of a and b."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compile_kernel
def compute_direction(start: Vector, end: Vector) -> tuple[Vector, float]:
    """Return the unit vector from `start` to `end`, and their distance (at least 1e-9)."""
    difference = subtract_vectors(end, start)
    distance = max(math.sqrt(dot(difference, difference)), 1e-9)
    return scale_vector(difference, 1 / distance), distance


@compile_kernel
def backpropagate_normalization(gradient: Vector, direction: Vector, distance: float) -> Vector:
    """Convert a gradient with respect to `compute_direction`'s unit vector into one with respect to its `end`."""
    return scale_vector(reject_component(gradient, direction), 1 / distance)


@compile_kernel
def reject_component(a: Vector, direction: Vector) -> Vector:
    """Return the component of a that is orthogonal to the unit vector `direction`."""
    return add_vectors(a, direction, -dot(a, direction))


@compile_kernel
def evaluate_bilinear_form(matrix: Array, a: Vector, b: Vector) -> float:
    """Return a @ matrix @ b for an array `matrix` (3, 3)."""
    rows = load_matrix(matrix)
    return a[0] * dot(rows[0], b) + a[1] * dot(rows[1], b) + a[2] * dot(rows[2], b)


@compile_kernel
def load_matrix(array: Array) -> Matrix:
    """Return `array` (3, 3) as a tuple of rows."""
    return load_vector(array, 0), load_vector(array, 1), load_vector(array, 2)


@compile_kernel
def store_matrix(array: Array, matrix: Matrix) -> None:
    """Write `matrix` to `array` (3, 3)."""
    for index in range(3):
        store_vector(array, index, matrix[index])


@compile_kernel
def add_matrices(a: Matrix, b: Matrix, scale: float = 1.0) -> Matrix:
    """Return a + scale * b."""
    return add_vectors(a[0], b[0], scale), add_vectors(a[1], b[1], scale), add_vectors(a[2], b[2], scale)


@compile_kernel
def subtract_matrices(a: Matrix, b: Matrix) -> Matrix:
    """Return a - b."""
    return subtract_vectors(a[0], b[0]), subtract_vectors(a[1], b[1]), subtract_vectors(a[2], b[2])


@compile_kernel
def scale_matrix(a: Matrix, scale: float) -> Matrix:
    """Return scale * a."""
    return scale_vector(a[0], scale), scale_vector(a[1], scale), scale_vector(a[2], scale)


@compile_kernel
def outer_product(a: Vector) -> Matrix:
    """Return the outer product of a with itself."""
    return scale_vector(a, a[0]), scale_vector(a, a[1]), scale_vector(a, a[2])


@compile_kernel
def make_orthogonal_projector(direction: Vector) -> Matrix:
    """Return the projector onto the plane that is orthogonal to the unit vector `direction`."""
    return subtract_matrices(IDENTITY_MATRIX, outer_product(direction))


@compile_kernel
def apply_matrix(matrix: Matrix, a: Vector) -> Vector:
    """Return matrix @ a."""
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a)


@compile_kernel
def transpose_matrix(a: Matrix) -> Matrix:
    """Return the transpose of a."""
    return (a[0][0], a[1][0], a[2][0]), (a[0][1], a[1][1], a[2][1]), (a[0][2], a[1][2], a[2][2])


@compile_kernel
def multiply_matrices(a: Matrix, b: Matrix) -> Matrix:
    """Return a @ b."""
    columns = transpose_matrix(b)
    return apply_matrix(columns, a[0]), apply_matrix(columns, a[1]), apply_matrix(columns, a[2])


@compile_kernel
def invert_symmetric_matrix(a: Matrix) -> Matrix:
    """Return the inverse of a symmetric matrix. It is exactly symmetric, even if a is so only up to rounding."""
    first = cross(a[1], a[2])
    second = cross(a[2], a[0])
    third = cross(a[0], a[1])
    cofactors = first, (first[1], second[1], second[2]), (first[2], second[2], third[2])
    return scale_matrix(cofactors, 1 / dot(a[0], first))
