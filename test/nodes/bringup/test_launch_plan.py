"""What the launch files start for given arguments. Needs no ROS."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import REPOSITORY_ROOT
from scenes import make_camera_ring, write_rig_calibration

from hierpose_ros.config import Settings
from hierpose_ros.errors import EXIT_STATUS_BAD_INPUT, HierposeError
from hierpose_ros.nodes.bringup.launch_plan import DUAL_CAMERA, MONO_VEHICLE, list_arguments, plan_processes

IMAGES = "left=/left/image_raw, right=right/image_raw"
VEHICLE_NODES = ["pose2d", "visual_odometry", "ground_plane", "lifting", "visualizer", "overlay"]


@pytest.fixture(autouse=True)
def use_test_interpreter(monkeypatch):
    """Make `python3` this interpreter, as activating the environment does."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT), prepend=os.pathsep)


def plan_launch(launch_file, **overrides):
    """Return the processes by qualified name, without the default namespace."""
    defaults = {argument.name: argument.default for argument in list_arguments(launch_file, REPOSITORY_ROOT)}
    assert overrides.keys() <= defaults.keys()
    processes = plan_processes(launch_file, REPOSITORY_ROOT, defaults | overrides)
    return {f"{process.namespace}/{process.executable}".removeprefix("/hierpose/"): process for process in processes}


def parse_settings(process):
    return Settings.from_flat({name: value for name, value in process.parameters.items() if name != "use_sim_time"})


def test_default_vehicle_launch_leaves_every_setting_to_the_params_file():
    processes = plan_launch(MONO_VEHICLE)
    assert list(processes) == VEHICLE_NODES
    for process in processes.values():
        assert process.parameter_files == [str(REPOSITORY_ROOT / "config/mono_vehicle.yaml")]
        assert process.parameters == {"use_sim_time": False}
        assert (process.respawn, process.fatal_exit_status) == (True, EXIT_STATUS_BAD_INPUT)


def test_vehicle_arguments_become_settings_and_remappings():
    process = plan_launch(
        MONO_VEHICLE,
        source="0017",
        calibration="camera.yaml",
        fov="70",
        fps="10",
        target_frame="map",
        lock_step="true",
        device="cuda",
        camera_height="1.3",
        base_frame="chassis",
        odometry="/wheels",
        image="/front/image_raw",
        camera_info="/front/info",
    )["lifting"]
    assert parse_settings(process) == Settings.model_validate(
        {
            "input": {"source": "0017", "calibration": "camera.yaml", "fov": 70, "fps": 10},
            "graph": {"target_frame": "map", "lock_step": True},
            "pose2d": {"device": "cuda"},
            "ground": {"camera_height": 1.3},
            "odometry": {"base_frame": "chassis", "source": "/wheels"},
        }
    )
    assert process.remappings == [("image", "/front/image_raw"), ("camera_info", "/front/info")]


@pytest.mark.parametrize(("use_sim_time", "expected"), [("", True), ("False", False), ("1", True)])
def test_source_adds_a_player_and_defaults_to_simulated_time(use_sim_time, expected):
    processes = plan_launch(MONO_VEHICLE, source="clip.mp4", use_sim_time=use_sim_time)
    assert list(processes) == [*VEHICLE_NODES, "player"]
    assert not processes["player"].respawn
    assert {process.parameters["use_sim_time"] for process in processes.values()} == {expected}


@pytest.mark.parametrize(
    ("source", "namespace", "is_isolated"),
    [("clip.mp4", "car/left", True), ("", "car/left", False), ("clip.mp4", "hierpose", False), ("clip.mp4", "", False)],
)
def test_only_a_replay_in_a_custom_namespace_has_private_tf_and_clock(source, namespace, is_isolated):
    expected = {name: f"/{namespace}{name}" for name in ("/tf", "/tf_static", "/clock")} if is_isolated else {}
    for process in plan_launch(MONO_VEHICLE, source=source, namespace=namespace, rviz="true").values():
        assert process.namespace == f"/{namespace}"
        assert {name: target for name, target in process.remappings if target.startswith("/")} == expected


@pytest.mark.parametrize(
    ("launch_file", "overrides", "expected_frame"),
    [
        (MONO_VEHICLE, {}, "odom"),
        (MONO_VEHICLE, {"target_frame": "map"}, "map"),
        (DUAL_CAMERA, {"images": IMAGES}, "world"),
    ],
)
def test_rviz_opens_its_config_in_the_output_frame(launch_file, overrides, expected_frame):
    rviz = plan_launch(launch_file, rviz="true", **overrides)["rviz2"]
    assert rviz.arguments == ["-d", str(REPOSITORY_ROOT / f"rviz/{launch_file.name}.rviz"), "-f", expected_frame]
    assert Path(rviz.arguments[1]).is_file()
    assert dict(rviz.remappings) == {"/hierpose/markers": "markers", "/hierpose/overlay": "overlay"}
    assert (rviz.respawn, rviz.fatal_exit_status) == (False, None)


def test_rig_has_two_nodes_per_camera_with_absolute_image_topics():
    processes = plan_launch(DUAL_CAMERA, images=IMAGES, floor="-0.08")
    camera_nodes = ["left/pose2d", "left/lifting", "right/pose2d", "right/lifting"]
    assert list(processes) == [*camera_nodes, "fusion", "visualizer", "overlay"]
    assert processes["right/pose2d"].remappings == [("image", "/right/image_raw")]
    assert dict(processes["overlay"].remappings) == {"left/image": "/left/image_raw", "right/image": "/right/image_raw"}
    settings = parse_settings(processes["right/lifting"])
    assert (settings.graph.camera, settings.ground.floor) == ("right", -0.08)


def test_rig_is_split_across_computers():
    arguments = {"images": IMAGES, "source": "bag"}
    assert list(plan_launch(DUAL_CAMERA, **arguments, cameras="left", fusion="false")) == [
        "left/pose2d",
        "left/lifting",
    ]
    processes = plan_launch(DUAL_CAMERA, **arguments, cameras="none")
    assert list(processes) == ["fusion", "visualizer", "overlay", "player"]
    assert parse_settings(processes["fusion"]).graph.cameras == ("left", "right")
    assert parse_settings(processes["player"]).input.topic == IMAGES


def test_rig_camera_names_default_to_those_of_the_calibration(tmp_path):
    calibration = write_rig_calibration(tmp_path / "rig.toml", make_camera_ring(0, 120, 240))
    processes = plan_launch(DUAL_CAMERA, calibration=str(calibration))
    assert processes["fusion"].parameters["graph.cameras"] == ["cam0", "cam1", "cam2"]
    assert processes["cam2/pose2d"].remappings == []


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        ({"images": "/left/image_raw"}, "images:=/left/image_raw"),
        ({"images": "left=/a,left=/b"}, "'left' twice"),
        ({"images": IMAGES, "cameras": "left,rear"}, "includes rear"),
        ({"images": IMAGES, "fusion": "maybe"}, "fusion:=maybe"),
        ({"images": IMAGES, "params_file": "missing.yaml"}, "params_file:=missing.yaml"),
        ({"calibration": "missing.toml"}, "missing.toml"),
        ({}, "at least 2 cameras"),
    ],
)
def test_invalid_argument_is_named(overrides, expected_text):
    with pytest.raises(HierposeError, match=re.escape(expected_text)):
        plan_launch(DUAL_CAMERA, **overrides)


def test_launch_plan_imports_only_the_standard_library():
    """`-S` removes site-packages, as the system Python of `ros2 launch` lacks this package's dependencies."""
    command = [sys.executable, "-S", "-E", "-c", "import hierpose_ros.nodes.bringup.launch_plan"]
    result = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
