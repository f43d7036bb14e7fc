"""CPU inference with OpenVINO. No other module imports `openvino`, so that its telemetry stays disabled."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, override

from hierpose_ros.networks.backends.base import MAX_COMPILED_SHAPES, Network, Shape
from hierpose_ros.networks.zoo.downloads import get_cache_directory
from hierpose_ros.utils.arrays import Array

# Importing OpenVINO sends analytics and writes ~/intel, unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino  # noqa: E402


class OpenVinoNetwork(Network):
    """A network that is compiled once per input shape."""

    def __init__(self, path: Path, thread_count: int, use_float32: bool) -> None:
        super().__init__(path)
        self._core = openvino.Core()
        self._properties: dict[str, Any] = {"INFERENCE_NUM_THREADS": thread_count, "ENABLE_CPU_PINNING": False}
        # On Arm, OpenVINO defaults to float16, in which RTMPose overflows.
        if use_float32 or platform.machine().startswith(("aarch64", "arm")):
            self._properties["INFERENCE_PRECISION_HINT"] = "f32"
        self._requests: dict[tuple[int, ...], Any] = {}
        try:
            self._model = self._core.read_model(path)
        except RuntimeError as error:
            raise self._make_read_error() from error

    @property
    @override
    def input_shape(self) -> Shape:
        return _get_shape(self._model.inputs[0])

    @property
    @override
    def output_shapes(self) -> dict[str, Shape]:
        return {name: _get_shape(output) for output in self._model.outputs for name in sorted(output.get_names())}

    @override
    def select_outputs(self, names: Sequence[str]) -> None:
        ports = {name: port for node in self._model.get_ops() for port in node.outputs() for name in port.get_names()}
        self._model = openvino.Model([ports[name] for name in names], self._model.get_parameters())

    @override
    def get_operator_input_shapes(self, operator_type: str) -> dict[str, Shape]:
        ports = [node.input_value(0) for node in self._model.get_ordered_ops() if node.get_type_name() == operator_type]
        return {port.any_name: _get_shape(port) for port in ports if port.get_names()}

    @override
    def enable_disk_cache(self) -> None:
        if os.access(get_cache_directory(), os.W_OK):
            # Memory-mapping a file that another process is still writing would crash this process.
            self._core.set_property({"CACHE_DIR": str(get_cache_directory() / "compiled"), "ENABLE_MMAP": False})

    @override
    def __call__(self, batch: Array) -> Mapping[str, Array]:
        try:
            if batch.shape not in self._requests:
                self._requests[batch.shape] = self._compile_model(batch.shape)
            return self._requests[batch.shape].infer([batch], share_inputs=True, share_outputs=True)
        except RuntimeError as error:
            raise self._make_inference_error(batch.shape, error) from error

    def _compile_model(self, shape: tuple[int, ...]) -> Any:
        if len(self._requests) >= MAX_COMPILED_SHAPES:
            del self._requests[next(iter(self._requests))]
        model = self._model.clone()
        model.reshape({0: list(shape)})
        return self._core.compile_model(model, "CPU", self._properties).create_infer_request()


def _get_shape(port: Any) -> Shape:
    return tuple(dimension.get_length() if dimension.is_static else None for dimension in port.partial_shape)
