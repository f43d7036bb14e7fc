import os
import platform
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import stub_models

from hierpose_ros.networks.backends.openvino import openvino
from hierpose_ros.networks.runtime import Runtime

TELEMETRY_SCRIPT = """
import pathlib, sys
sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and print(event))
from hierpose_ros.networks.runtime import Runtime
Runtime().load_network(pathlib.Path(sys.argv[1]))
print([name for name, module in sys.modules.items() if module and name.startswith('openvino_telemetry')])
"""


def test_loading_a_network_opens_no_socket_and_writes_no_telemetry(tmp_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    # OpenVINO disables its telemetry if CI is set, which would hide the fault.
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {"HOME": str(home_directory)}
    command = [sys.executable, "-c", TELEMETRY_SCRIPT, stub_models.write_dfine(tmp_path / "dfine.onnx")]
    assert subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout == "[]\n"
    assert list(home_directory.iterdir()) == []


@pytest.mark.parametrize(("machine", "expected_hint"), [("aarch64", "f32"), ("armv7l", "f32"), ("x86_64", None)])
def test_float32_is_requested_on_arm_only(machine, expected_hint, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    network = Runtime().load_network(stub_models.write_midas(tmp_path / "midas.onnx"))
    with patch.object(openvino.Core, "compile_model") as compile_model:
        network(np.zeros((1, 3, 256, 256), np.float32))
    _model, _device, properties = compile_model.call_args.args
    assert properties.get("INFERENCE_PRECISION_HINT") == expected_hint
