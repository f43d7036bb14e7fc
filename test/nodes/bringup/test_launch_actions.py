"""The launch files under the real `ros2 launch`, where it is installed."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

pytest.importorskip("launch_ros")
pytest.importorskip("hierpose_ros.msg")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from ros_probe import WAIT_TIMEOUT_S, open_probe
from scenes import format_ros_calibration

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.msg import PoseArray3D
from hierpose_ros.networks.zoo.catalogue import DEMO_CALIBRATION, DEMO_CLIPS, DEMO_FOV_DEG
from hierpose_ros.nodes.bringup.wiring import PROCESSING_NODES
from hierpose_ros.nodes.common.base import DIAGNOSTICS_PERIOD_S
from hierpose_ros.nodes.common.diagnostics import OUTPUT_TIMEOUT_S


@pytest.fixture
def probe():
    with open_probe() as probe:
        yield probe


@pytest.fixture
def params_file(fast_network_settings, tmp_path):
    return write_params_file(tmp_path / "params.yaml", fast_network_settings)


def write_params_file(path, settings):
    path.write_text(
        "/**:\n  ros__parameters:\n" + "".join(f"    {name}: {value}\n" for name, value in settings.items())
    )
    return path


@contextmanager
def run_launch(log_path, launch_name, **arguments):
    # A shell's background job ignores SIGINT, and launch would inherit that.
    command = ["env", "--default-signal=INT"]
    command += ["ros2", "launch", "--noninteractive", "hierpose_ros", f"{launch_name}.launch.py"]
    command += [f"{name}:={value}" for name, value in arguments.items()]
    with log_path.open("w") as log_file:
        process = subprocess.Popen(command, stdout=log_file, stderr=log_file)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(WAIT_TIMEOUT_S)
    assert "Traceback" not in log_path.read_text()


def test_vehicle_arguments_reach_the_nodes(probe, demo_clip, fast_network_settings, tmp_path):
    (tmp_path / "camera.yaml").write_text(format_ros_calibration(Camera.from_fov(DEMO_FOV_DEG, 1088, 1920)))
    arguments = {
        "source": demo_clip,
        "calibration": tmp_path / "camera.yaml",
        "params_file": write_params_file(tmp_path / "params.yaml", fast_network_settings | {"input.frames": 5}),
        "image": "/front/image_raw",
        "camera_info": "/front/info",
        "camera_height": 2,
        "fps": 30,
        "base_frame": "0019",
        "target_frame": "0019",
        "odometry": "static",
        "namespace": "left/rig",
        "lock_step": "true",
        "use_sim_time": "false",
    }
    results = probe.subscribe(PoseArray3D, "/left/rig/people")
    with run_launch(tmp_path / "log", "mono_vehicle", **arguments):
        probe.wait_until(lambda: results and results[-1].people)
        assert probe.node.count_subscribers("/front/image_raw") > 0
        assert probe.node.count_subscribers("/front/info") > 0
        probe.wait_until(lambda: "Played 5 frames" in (tmp_path / "log").read_text())
        time.sleep(OUTPUT_TIMEOUT_S + 2 * DIAGNOSTICS_PERIOD_S)
        statuses = probe.subscribe(DiagnosticArray, "/diagnostics")
        probe.wait_until(lambda: len({message.status[0].name for message in statuses}) == len(PROCESSING_NODES) - 1)
    assert all(message.status[0].level != DiagnosticStatus.ERROR for message in statuses), (
        "The end of the source is no fault."
    )
    view = results[-1].views[0]
    assert (results[-1].header.frame_id, view.detections.camera_name) == ("0019", "front")
    assert view.pose.position.z == pytest.approx(2)


def test_invalid_setting_shuts_the_launch_down(probe, tmp_path):
    with run_launch(tmp_path / "log", "mono_vehicle", camera_height="tall") as process:
        process.wait(WAIT_TIMEOUT_S)
    assert re.search("ground.camera_height.*'tall'", (tmp_path / "log").read_text())


def test_rig_split_across_two_launches(probe, params_file, tmp_path):
    arguments = {
        "source": ",".join(str(clip.fetch()) for clip in DEMO_CLIPS),
        "calibration": DEMO_CALIBRATION.fetch(),
        "params_file": params_file,
        "images": "cam01=/left/image,cam02=/right/image",
        "lock_step": "true",
        "floor": 0,
    }
    results = probe.subscribe(PoseArray3D, "/hierpose/people")
    with (
        run_launch(tmp_path / "remote.log", "dual_camera", **arguments, cameras="cam02", fusion="false"),
        run_launch(tmp_path / "local.log", "dual_camera", **arguments, cameras="cam01"),
    ):
        probe.wait_until(lambda: results and sum(len(person.boxes) == 2 for person in results[-1].people) >= 2)
        assert results[-1].header.frame_id == "world"
        assert probe.node.count_publishers("/right/image") == 1


def test_two_replays_run_concurrently_and_a_killed_node_is_respawned(probe, demo_clip, params_file, tmp_path):
    rig_arguments = {"source": demo_clip.parent, "calibration": DEMO_CALIBRATION.fetch(), "namespace": "shop"}
    vehicle_arguments = {"source": demo_clip, "fov": DEMO_FOV_DEG, "namespace": "car"}
    rig_results = probe.subscribe(PoseArray3D, "/shop/people")
    vehicle_results = probe.subscribe(PoseArray3D, "/car/people")

    def get_fusion_pids():
        return re.findall(r"\[fusion-\d+\]: process started with pid \[(\d+)\]", (tmp_path / "rig.log").read_text())

    with (
        run_launch(tmp_path / "rig.log", "dual_camera", params_file=params_file, **rig_arguments),
        run_launch(tmp_path / "vehicle.log", "mono_vehicle", params_file=params_file, **vehicle_arguments),
    ):
        probe.wait_until(lambda: any(result.people for result in rig_results))
        probe.wait_until(lambda: any(result.people for result in vehicle_results))
        assert rig_results[-1].header.frame_id == "world"
        assert vehicle_results[-1].header.frame_id == "odom"
        os.kill(int(get_fusion_pids()[0]), signal.SIGKILL)
        probe.wait_until(lambda: len(get_fusion_pids()) == 2)
