"""NVIDIA GPU inference with ONNX Runtime, with its silent fallback to the CPU turned into an error."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, override

import onnx
import onnx.utils
from google.protobuf.message import DecodeError

from hierpose_ros.errors import HierposeError, ModelUnavailableError
from hierpose_ros.networks.backends.base import MAX_COMPILED_SHAPES, Network, Shape
from hierpose_ros.networks.zoo.downloads import get_cache_directory
from hierpose_ros.utils.arrays import Array

type Provider = tuple[str, dict[str, Any]]
"""The name and options of an execution provider."""

_CUDA_PROVIDER = "CUDAExecutionProvider"
_TENSORRT_PROVIDER = "TensorrtExecutionProvider"
_INSTALL_HINT = "Install onnxruntime-gpu[cuda,cudnn] (and TensorRT for 'tensorrt'), or set pose2d.device to cpu."


def get_providers(device: str) -> list[Provider]:
    """Return the execution providers of `device` by priority, and load the CUDA libraries that they need.

    CUDA runs the operators that TensorRT lacks.
    """
    providers: list[Provider] = [(_CUDA_PROVIDER, {})]
    if device == "tensorrt":
        providers.insert(0, (_TENSORRT_PROVIDER, {}))
    try:
        import onnxruntime
    except ImportError:
        raise HierposeError(
            f"pose2d.device is '{device}', but ONNX Runtime is not installed. {_INSTALL_HINT}"
        ) from None
    required_provider = providers[0][0]
    if required_provider not in onnxruntime.get_available_providers():
        raise HierposeError(
            f"pose2d.device is '{device}', but this ONNX Runtime has no {required_provider}. {_INSTALL_HINT}"
        )
    # pip installs CUDA and cuDNN into site-packages, which the dynamic linker does not search.
    onnxruntime.preload_dlls()
    return providers


class OnnxNetwork(Network):
    """A network that must run on the first of `providers`, with one session per concrete input shape.

    TensorRT cannot parse an input without a shape, and CUDA re-plans its convolutions whenever the shape changes.
    """

    def __init__(self, path: Path, providers: list[Provider]) -> None:
        super().__init__(path)
        self._providers = providers
        self._sessions: dict[tuple[int, ...], Any] = {}
        self.session_options: Any = None
        """An `onnxruntime.SessionOptions`, or None for the defaults."""
        try:
            self._model = onnx.shape_inference.infer_shapes(onnx.load(path))
        except (DecodeError, onnx.shape_inference.InferenceError) as error:
            raise self._make_read_error() from error
        if not self._model.graph.input:
            raise self._make_read_error()

    @property
    @override
    def input_shape(self) -> Shape:
        return _get_shape(self._model.graph.input[0])

    @property
    @override
    def output_shapes(self) -> dict[str, Shape]:
        return {output.name: _get_shape(output) for output in self._model.graph.output}

    @override
    def select_outputs(self, names: Sequence[str]) -> None:
        self._model = onnx.utils.Extractor(self._model).extract_model([self._model.graph.input[0].name], list(names))

    @override
    def get_operator_input_shapes(self, operator_type: str) -> dict[str, Shape]:
        inferred_shapes = {tensor.name: _get_shape(tensor) for tensor in self._model.graph.value_info}
        names = [node.input[0] for node in self._model.graph.node if node.op_type == operator_type]
        return {name: inferred_shapes[name] for name in names if name in inferred_shapes}

    @override
    def __call__(self, batch: Array) -> Mapping[str, Array]:
        session = self._get_session(batch.shape)
        try:
            outputs = session.run(None, {self._model.graph.input[0].name: batch})
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            raise self._make_inference_error(batch.shape, error) from error
        return dict(zip(self.output_shapes, outputs, strict=True))

    def _get_session(self, shape: tuple[int, ...]) -> Any:
        """Return the session for `shape`, evicting the least recently used one before a new one is created."""
        session = self._sessions.pop(shape, None)
        if len(self._sessions) >= MAX_COMPILED_SHAPES:
            del self._sessions[next(iter(self._sessions))]
        self._sessions[shape] = session or self._create_session(shape)
        return self._sessions[shape]

    def _create_session(self, shape: tuple[int, ...]) -> Any:
        import onnxruntime

        serialized_model = _serialize_with_input_shape(self._model, shape)
        providers = [
            (name, options | _prepare_engine_cache(serialized_model) if name == _TENSORRT_PROVIDER else options)
            for name, options in self._providers
        ]
        required_provider = providers[0][0]
        onnxruntime.disable_telemetry_events()
        try:
            session = onnxruntime.InferenceSession(
                serialized_model, self.session_options, providers=providers, enable_fallback=0
            )
        except Exception as error:
            raise ModelUnavailableError(
                f"{required_provider} cannot load {self.path} for an input of shape {shape}: {error} {_INSTALL_HINT}"
            ) from error
        if session.get_providers()[0] != required_provider:
            raise HierposeError(f"{required_provider} found no GPU or could not load its libraries. {_INSTALL_HINT}")
        session.disable_fallback()
        return session


def _serialize_with_input_shape(model: onnx.ModelProto, shape: tuple[int, ...]) -> bytes:
    """Serialize `model` with the static input `shape`, and without the shapes derived from its exported input."""
    model = copy.deepcopy(model)
    del model.graph.value_info[:]
    for tensor in (model.graph.input[0], *model.graph.output):
        tensor.type.tensor_type.ClearField("shape")
    for size in shape:
        model.graph.input[0].type.tensor_type.shape.dim.add().dim_value = size
    return bytes(model.SerializeToString())


def _prepare_engine_cache(serialized_model: bytes) -> dict[str, Any]:
    """Create a directory for TensorRT's engines, and return the provider options that use it.

    The directory is named by the model's hash, so that an engine is never reused for other weights or another shape.
    """
    directory = get_cache_directory() / "tensorrt" / hashlib.sha256(serialized_model).hexdigest()[:16]
    directory.mkdir(parents=True, exist_ok=True)
    return {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(directory)}


def _get_shape(tensor: onnx.ValueInfoProto) -> Shape:
    return tuple(dimension.dim_value or None for dimension in tensor.type.tensor_type.shape.dim)
