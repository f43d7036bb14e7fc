"""Selects the inference backend for a device."""

from dataclasses import dataclass
from pathlib import Path

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.backends.base import Network


def get_supported_suffixes(device: str) -> tuple[str, ...]:
    """Return the model file suffixes that the backend of `device` reads."""
    return (".onnx", ".tflite") if device == "cpu" else (".onnx",)


@dataclass(frozen=True)
class Runtime:
    """Inference options. A backend is imported on first use: OpenVINO is slow to import, ONNX Runtime optional."""

    thread_count: int = 0
    """CPU inference threads; 0 uses one per core."""
    use_float32: bool = False
    """Compute in float32 even on a CPU that supports bfloat16."""
    device: str = "cpu"
    """The value of `pose2d.device`."""

    def __post_init__(self) -> None:
        """Raise if `device` is unavailable, before any model is downloaded for it."""
        if self.device != "cpu":
            from hierpose_ros.networks.backends.onnxruntime import get_providers

            get_providers(self.device)

    def load_network(self, path: Path) -> Network:
        """Read the model file at `path`. It is compiled at the first inference."""
        suffixes = get_supported_suffixes(self.device)
        if path.suffix.lower() not in suffixes:
            raise ModelUnavailableError(
                f"{path} cannot run on {self.device}: expected an {' or '.join(suffixes)} file."
            )
        if self.device == "cpu":
            from hierpose_ros.networks.backends.openvino import OpenVinoNetwork

            return OpenVinoNetwork(path, self.thread_count, self.use_float32)
        from hierpose_ros.networks.backends.onnxruntime import OnnxNetwork, get_providers

        return OnnxNetwork(path, get_providers(self.device))
