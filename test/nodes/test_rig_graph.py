"""The fixed rig's executables, as separate processes over DDS."""

import subprocess
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from conftest import require_module, run_hierpose

require_module("rclpy")
require_module("hierpose_ros.msg")

from rclpy.qos import DurabilityPolicy
from ros_probe import WAIT_TIMEOUT_S, kill_node, open_probe
from scenes import make_camera_ring, make_circular_walker, make_named_camera, project_keypoints, write_rig_calibration
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage

from benchmarks.scores import read_lines
from hierpose_ros.config import Settings
from hierpose_ros.messages.people_messages import people_2d_to_msg
from hierpose_ros.msg import PoseArray3D
from hierpose_ros.networks.zoo.catalogue import DEMO_CALIBRATION, DEMO_CLIPS
from hierpose_ros.nodes.bringup.local_graph import LocalGraph
from hierpose_ros.nodes.bringup.wiring import build_rig_specs
from hierpose_ros.pose2d.stage import Pose2DStage
from hierpose_ros.records import Frame
from hierpose_ros.utils.stamps import to_nanoseconds

DEMO_IMAGE_TOPICS = {"cam01": "", "cam02": ""}
SUBSCRIBER_SCRIPT = """
import rclpy
from hierpose_ros.msg import PoseArray3D

def exit_on_fused_people(result):
    if sum(len(person.boxes) == 2 and person.observed for person in result.people) == 3:
        raise SystemExit(0)

rclpy.init()
node = rclpy.create_node("subscriber")
node.create_subscription(PoseArray3D, "/hierpose/people", exit_on_fused_people, 10)
rclpy.spin(node)
"""


@pytest.fixture
def replay_settings(demo_clip, fast_network_settings):
    """Settings that play the demo rig in lock-step."""
    return fast_network_settings | {
        "input.source": str(demo_clip.parent),
        "input.calibration": str(DEMO_CALIBRATION.fetch()),
        "graph.lock_step": True,
    }


def test_demo_keeps_three_ids_and_matches_run(demo_clip, tmp_path):
    run_hierpose("demo", "--out", tmp_path / "demo")
    clips = [clip.fetch() for clip in DEMO_CLIPS]
    run_hierpose("run", *clips, "--calibration", DEMO_CALIBRATION.fetch(), "--frames", 20, "--out", tmp_path / "run")
    lines = read_lines(tmp_path / "demo")
    people = [person for line in lines for person in line["people"]]
    assert [len(line["people"]) for line in lines] == [3] * 100
    assert len({person["id"] for person in people}) == 3
    assert np.mean([len(person["boxes"]) == 2 for person in people]) > 0.9
    assert all(person["observed"] for person in people)
    for line, expected_line in zip(lines[:20], read_lines(tmp_path / "run"), strict=True):
        for person, expected in zip(line["people"], expected_line["people"], strict=True):
            assert np.allclose(person["joints"], expected["joints"], atol=0.02)


def test_fusion_survives_a_camera_outage_a_wrong_clock_and_node_restarts(tmp_path):
    poses = make_camera_ring(0, 100, 220)
    trackers = {name: Pose2DStage(Settings(), None) for name in poses}
    clock_offsets_s = dict.fromkeys(poses, 0)
    frame_indices = count()
    all_specs = build_rig_specs(dict.fromkeys(poses, ""), list(poses), with_fusion=True, with_player=False)
    specs = {spec.label: spec for spec in all_specs if spec.executable in ("lifting", "fusion")}

    def publish_keypoints():
        time_s = next(frame_indices) / 10
        for name, offset_s in clock_offsets_s.items():
            keypoints = project_keypoints([make_circular_walker(time_s)], poses[name])
            frame = Frame(to_nanoseconds(5000 + time_s + offset_s), make_named_camera(name), None, keypoints)
            probe.publish(f"/hierpose/{name}/people_2d", people_2d_to_msg(trackers[name].track_people(frame)))

    def wait_for_fused_id(*camera_names):
        """Wait for three consecutive results with one person, seen by exactly these cameras. Return the id."""
        start_index = len(results)

        def is_fused(result):
            return [tuple(box.camera for box in person.boxes) for person in result.people] == [camera_names]

        probe.wait_until(lambda: sum(map(is_fused, results[start_index:][-3:])) == 3, publish_keypoints)
        return results[-1].people[0].id

    def wait_for_fusion_status(expected_text):
        probe.wait_for_status("hierpose/fusion", expected_text, publish_keypoints)

    calibration_path = write_rig_calibration(tmp_path / "rig.toml", poses)
    with open_probe() as probe, probe.open_graph({"input.calibration": str(calibration_path)}) as graph:
        results = probe.subscribe(PoseArray3D, "/hierpose/people")
        static_tf_messages = probe.subscribe(TFMessage, "/tf_static", durability=DurabilityPolicy.TRANSIENT_LOCAL)
        graph.start_nodes(specs.values())
        probe.wait_until(lambda: len(probe.statuses) == len(specs))
        person_id = wait_for_fused_id("cam0", "cam1", "cam2")

        kill_node(graph, "cam0/lifting")
        del clock_offsets_s["cam0"]
        wait_for_fusion_status("cam0 is not fused. No ")
        assert wait_for_fused_id("cam1", "cam2") == person_id

        graph.start_nodes([specs["cam0/lifting"]])
        clock_offsets_s["cam0"] = 7
        wait_for_fusion_status("cam0 is not fused: its stamps are")
        assert wait_for_fused_id("cam1", "cam2") == person_id

        clock_offsets_s["cam0"] = 0
        trackers["cam0"].reset()
        assert wait_for_fused_id("cam0", "cam1", "cam2") == person_id

        kill_node(graph, "fusion")
        graph.start_nodes([specs["fusion"]])
        probe.wait_until(lambda: results[-1].people and results[-1].people[0].id > person_id, publish_keypoints)
    static_frames = {tf.child_frame_id for message in static_tf_messages for tf in message.transforms}
    assert static_frames == {make_named_camera(name).frame for name in poses}


def test_overlay_shows_every_camera(replay_settings):
    def has_both_images(overlay):
        return all(tile.mean() > 50 for tile in np.hsplit(np.reshape(overlay.data, (overlay.height, -1, 3)), 2))

    with open_probe() as probe, probe.open_graph(replay_settings) as graph:
        overlays = probe.subscribe(Image, "/hierpose/overlay")
        graph.start_nodes(
            build_rig_specs(DEMO_IMAGE_TOPICS, list(DEMO_IMAGE_TOPICS), with_fusion=True, with_player=True)
        )
        probe.wait_until(lambda: overlays and has_both_images(overlays[-1]))
    assert (overlays[-1].width, overlays[-1].height) == (2 * 408, 720)


def create_network_namespace(exit_stack):
    """Simulate a computer by a network namespace with its own /dev/shm. Return its pid and the command to enter it."""
    script = "mount -t tmpfs tmpfs /dev/shm && ip link set lo up && echo ready && exec cat"
    command = ["unshare", "--net", "--mount", "sh", "-c", script]
    process = exit_stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    if process.stdout.readline() != b"ready\n":
        pytest.skip("network namespaces need root and the ip command")
    return process.pid, ["nsenter", f"--target={process.pid}", "--net", "--mount", f"--wd={Path.cwd()}"]


def test_camera_nodes_may_run_on_another_computer(replay_settings, monkeypatch):
    with ExitStack() as exit_stack:
        _, local_prefix = create_network_namespace(exit_stack)
        remote_pid, remote_prefix = create_network_namespace(exit_stack)
        add_link = ["ip", "link", "add", "veth0", "type", "veth", "peer", "veth0", "netns", str(remote_pid)]
        subprocess.run([*local_prefix, *add_link], check=True)
        for prefix, address in ((local_prefix, "10.0.0.1/24"), (remote_prefix, "10.0.0.2/24")):
            script = f"ip address add {address} dev veth0 && ip link set veth0 up && ip route add default dev veth0"
            subprocess.run([*prefix, "sh", "-c", script], check=True)
        # The link connects only these two namespaces, so discovery cannot leave them.
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
        graph = exit_stack.enter_context(LocalGraph(replay_settings))
        remote_specs = build_rig_specs(DEMO_IMAGE_TOPICS, ["cam02"], with_fusion=False, with_player=False)
        local_specs = build_rig_specs(DEMO_IMAGE_TOPICS, ["cam01"], with_fusion=True, with_player=True)
        graph.start_nodes(remote_specs, command_prefix=remote_prefix)
        graph.start_nodes(local_specs, command_prefix=local_prefix)
        subprocess.run([*local_prefix, sys.executable, "-c", SUBSCRIBER_SCRIPT], timeout=WAIT_TIMEOUT_S, check=True)
