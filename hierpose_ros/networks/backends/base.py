"""The interface that every inference backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.utils.arrays import Array

type Shape = tuple[int | None, ...]
"""A tensor shape, in which None is a dynamic dimension."""

MAX_COMPILED_SHAPES = 4
"""Each compiled input shape holds its own copy of the weights, and a directory of stills may have many shapes."""


class Network(ABC):
    """A network with one image input."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    @abstractmethod
    def input_shape(self) -> Shape:
        """The input shape that the model file declares."""

    @property
    @abstractmethod
    def output_shapes(self) -> dict[str, Shape]:
        """The output shapes by tensor name. An output with several names is listed under all of them."""

    @abstractmethod
    def select_outputs(self, names: Sequence[str]) -> None:
        """Prune the graph to the tensors `names`, which may be intermediate ones. Call before the first inference."""

    @abstractmethod
    def get_operator_input_shapes(self, operator_type: str) -> dict[str, Shape]:
        """Return the shape, by tensor name, of the first input of every operator of `operator_type`."""

    @abstractmethod
    def __call__(self, batch: Array) -> Mapping[str, Array]:
        """Run inference and return the outputs by name. The next call may overwrite the returned arrays."""

    def enable_disk_cache(self) -> None:
        """Store compiled models on disk, if the backend supports it. Meant for networks with few input shapes."""
        return

    def _make_read_error(self) -> ModelUnavailableError:
        return ModelUnavailableError(f"{self.path} cannot be read as a network. Download or export it again.")

    def _make_inference_error(self, shape: Shape, error: Exception) -> ModelUnavailableError:
        reason = str(error).strip().rpartition("\n")[2]
        return ModelUnavailableError(f"{self.path} cannot run on an input of shape {shape}: {reason}")
