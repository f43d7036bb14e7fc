"""The array type, a struct-of-arrays base class, and the batched vector operations that NumPy lacks."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_MIN_NORM = 1e-12


class Table:
    """Base class for struct-of-arrays dataclasses: every field is an array or a table with the same row count."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def __setitem__(self, rows: Array | slice, values: Self) -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(values, name)

    def concatenate(self, *others: Self) -> Self:
        """Return a new table with these rows followed by the rows of `others`."""
        columns: dict[str, Any] = {}
        for name, column in vars(self).items():
            other_columns = [getattr(other, name) for other in others]
            if isinstance(column, Table):
                columns[name] = column.concatenate(*other_columns)
            else:
                columns[name] = np.concatenate([column, *other_columns])
        return type(self)(**columns)


def compute_norm(vectors: Array) -> Array:
    """Return the Euclidean norm over the last axis."""
    return np.sqrt(dot(vectors, vectors))


def normalize_vectors(vectors: Array) -> Array:
    """Scale `vectors` to unit norm over the last axis. A zero vector stays zero."""
    return vectors / np.maximum(compute_norm(vectors), _MIN_NORM)[..., None]


def dot(first: Array, second: Array) -> Array:
    """Return the inner product over the last axis, as NumPy 2's `vecdot` does."""
    return np.einsum("...i,...i->...", first, second)


def rotate_vectors(rotations: Array, vectors: Array) -> Array:
    """Multiply matrices (..., 3, 3) by vectors (..., 3), broadcasting the leading axes."""
    return np.einsum("...ij,...j->...i", rotations, vectors)
