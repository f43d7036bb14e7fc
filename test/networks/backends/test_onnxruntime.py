"""The GPU backend, run on ONNX Runtime's CPU execution provider."""

import sys
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import onnx
import pytest
import stub_models
from conftest import require_module

from hierpose_ros.errors import HierposeError, ModelUnavailableError
from hierpose_ros.networks.backends.base import MAX_COMPILED_SHAPES
from hierpose_ros.networks.backends.onnxruntime import OnnxNetwork
from hierpose_ros.networks.detectors import create_detector
from hierpose_ros.networks.keypoints import create_keypoint_network
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import DETECTORS

CPU_PROVIDERS = [("CPUExecutionProvider", {})]


@pytest.fixture
def onnxruntime():
    return require_module("onnxruntime")


@pytest.fixture
def session_spy(onnxruntime, monkeypatch):
    spy = Mock(wraps=onnxruntime.InferenceSession)
    monkeypatch.setattr(onnxruntime, "InferenceSession", spy)
    return spy


def load_in_both_backends(path):
    return OnnxNetwork(path, CPU_PROVIDERS), Runtime(use_float32=True).load_network(path)


def make_batch(batch_size):
    return np.zeros((batch_size, 3, 256, 192), np.float32)


def get_session_batch_sizes(session_spy):
    """Return the batch size of each created session, after checking that its whole input shape is static."""
    inputs = [onnx.load_from_string(call.args[0]).graph.input[0] for call in session_spy.call_args_list]
    shapes = [[dimension.dim_value for dimension in tensor.type.tensor_type.shape.dim] for tensor in inputs]
    assert all(shape[1:] == [3, 256, 192] for shape in shapes)
    return [shape[0] for shape in shapes]


@pytest.mark.parametrize("name", ["detr-r50", "yolox_nano.onnx"])
def test_detector_gives_the_same_boxes_in_both_backends(onnxruntime, data_directory, demo_clip, name):
    image = cv2.resize(cv2.VideoCapture(str(demo_clip)).read()[1], None, fx=0.25, fy=0.25)
    path = DETECTORS.resolve_path(str(data_directory / "models" / name) if name.endswith(".onnx") else name)
    actual, expected = (create_detector(network)(image) for network in load_in_both_backends(path))
    assert len(actual) >= 2
    assert np.allclose(actual.boxes, expected.boxes, atol=0.1)


def test_keypoint_network_gives_the_same_joints_in_both_backends(onnxruntime, tmp_path):
    image = stub_models.make_smooth_image(640, 480)
    boxes = np.array([[100, 50, 220, 400], [300, 200, 600, 330], [40, 100, 190, 470]], float)
    networks = load_in_both_backends(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx"))
    actual, expected = (create_keypoint_network(network)(image, boxes).keypoints for network in networks)
    # Rounding can move a near tie to the next bin.
    errors = np.abs(actual - expected)
    assert (errors < 0.01).mean() > 0.95
    assert errors.max() < 2


def test_alternating_batch_sizes_reuse_one_static_session_each(session_spy, tmp_path):
    network = OnnxNetwork(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx"), CPU_PROVIDERS)
    for batch_size in (1, 4, 2, 1, 4, 2):
        assert network(make_batch(batch_size))["simcc_x"].shape == (batch_size, 17, 384)
    assert get_session_batch_sizes(session_spy) == [1, 4, 2]


def test_least_recently_used_session_is_evicted(session_spy, tmp_path):
    network = OnnxNetwork(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx"), CPU_PROVIDERS)
    cached_sizes = list(range(1, MAX_COMPILED_SHAPES + 1))
    for batch_size in [*cached_sizes, 1, 9, 1, 2]:
        network(make_batch(batch_size))
    assert get_session_batch_sizes(session_spy) == [*cached_sizes, 9, 2]


def test_unsupported_input_shape_is_named(onnxruntime, tmp_path):
    network = OnnxNetwork(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx"), CPU_PROVIDERS)
    with pytest.raises(ModelUnavailableError, match=r"rtmpose.onnx.*\(1, 3, 64, 64\)"):
        network(np.zeros((1, 3, 64, 64), np.float32))


def test_tensorrt_preloads_libraries_and_caches_engines_per_shape(tmp_path, monkeypatch):
    providers = ["TensorrtExecutionProvider", "CUDAExecutionProvider"]
    module = Mock(get_available_providers=Mock(return_value=providers))
    module.InferenceSession.return_value = Mock(get_providers=lambda: providers, run=lambda *_: [None, None])
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    monkeypatch.setenv("HIERPOSE_CACHE", str(tmp_path / "cache"))
    network = Runtime(device="tensorrt").load_network(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx"))
    module.preload_dlls.assert_called()
    network(make_batch(1))
    network(make_batch(2))
    options = [call.kwargs["providers"][0][1] for call in module.InferenceSession.call_args_list]
    directories = {Path(option["trt_engine_cache_path"]) for option in options}
    assert len(directories) == 2
    assert directories == set((tmp_path / "cache/tensorrt").iterdir())


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_gpu_device_without_onnxruntime_is_an_error(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(HierposeError, match=f"'{device}', but ONNX Runtime is not installed"):
        Runtime(device=device)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_gpu_device_never_falls_back_to_the_cpu(onnxruntime, tmp_path, monkeypatch):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this build of ONNX Runtime has CUDA")
    with pytest.raises(HierposeError, match="has no CUDAExecutionProvider"):
        Runtime(device="cuda")
    # A GPU build on a machine without the driver lists the provider, and then starts without it.
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(HierposeError, match="CUDAExecutionProvider"):
        Runtime(device="cuda").load_network(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx"))(make_batch(1))
    with pytest.raises(HierposeError, match="cannot run on cuda"):
        Runtime(device="cuda").load_network(tmp_path / "blazepose.tflite")
