"""The vehicle's executables, as separate processes over DDS."""

import re
import signal
from itertools import count

import cv2
import numpy as np
import pytest
from conftest import require_module, run_hierpose

require_module("rclpy")
require_module("hierpose_ros.msg")

from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from ros_probe import WAIT_TIMEOUT_S, kill_node, open_probe
from rviz_config import get_rviz_frames, get_rviz_marker_namespaces, get_rviz_topics
from scenes import make_camera_pose, render_street
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from benchmarks.scores import read_lines
from hierpose_ros.errors import EXIT_STATUS_BAD_INPUT
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.messages.camera_messages import camera_to_msg, image_to_msg
from hierpose_ros.messages.common_messages import get_stamp, make_header, pose_to_msg, transforms_to_msg
from hierpose_ros.messages.typestore import make_message
from hierpose_ros.msg import CameraMotion, GroundPlane, PoseArray3D
from hierpose_ros.networks.zoo.catalogue import DEMO_FOV_DEG
from hierpose_ros.nodes.bringup.wiring import VEHICLE_STAGES, NodeSpec, build_vehicle_specs
from hierpose_ros.utils.stamps import to_nanoseconds

BEST_EFFORT = {"reliability": ReliabilityPolicy.BEST_EFFORT}


@pytest.fixture
def probe():
    with open_probe() as probe:
        yield probe


def generate_stamps():
    """Return an iterator over the stamps of a 10 Hz camera."""
    return count(to_nanoseconds(100), to_nanoseconds(0.1))


def test_lock_step_bag_matches_run_and_publishes_what_rviz_displays(probe, raw_drive, fast_network_settings, tmp_path):
    run_hierpose("convert", raw_drive, "--out", tmp_path / "bag")
    run_hierpose("run", raw_drive, "--out", tmp_path, settings=fast_network_settings)
    expected_lines = read_lines(tmp_path)
    assert sum(len(line["people"]) for line in expected_lines) > 100
    results = probe.subscribe(PoseArray3D, "/hierpose/people")
    odometry_messages = probe.subscribe(Odometry, "/hierpose/odom")
    marker_arrays = probe.subscribe(MarkerArray, "/hierpose/markers")
    tf_messages = probe.subscribe(TFMessage, "/tf")
    probe.subscribe(Image, "/hierpose/overlay")

    def get_tf_edges():
        return {(tf.header.frame_id, tf.child_frame_id) for message in tf_messages for tf in message.transforms}

    parameters = {"input.source": str(tmp_path / "bag"), "graph.lock_step": True, "graph.body_frames": True}
    with probe.open_graph(fast_network_settings | parameters) as graph:
        graph.start_nodes(build_vehicle_specs({}, with_player=True))
        probe.wait_until(lambda: len(results) == len(expected_lines), timeout_s=400)
        body_frames = {f"body_{person.id}" for result in results for person in result.people}
        expected_edges = {("odom", child) for child in {"base_link", *body_frames}}
        # DDS does not order messages across topics, so the last frame's other outputs may arrive after its people.
        probe.wait_until(lambda: get_tf_edges() >= expected_edges)
        probe.wait_until(lambda: all(probe.messages[topic] for topic in get_rviz_topics()))
        assert graph.processes["player"].wait(WAIT_TIMEOUT_S) == 0

    node_ids = {}
    for line, result in zip(expected_lines, results, strict=True):
        assert get_stamp(result) / 1e9 == line["stamp"]
        for expected, person in zip(line["people"], result.people, strict=True):
            assert node_ids.setdefault(expected["id"], person.id) == person.id
            assert np.abs(np.reshape(person.joints, (17, 3)) - expected["joints"]).max() < 0.01
    assert get_tf_edges() == expected_edges
    assert get_rviz_marker_namespaces() == {marker.ns for array in marker_arrays for marker in array.markers}
    assert get_rviz_frames() == {result.header.frame_id for result in results} == {"odom"}
    # The car drives forward at 3 to 7 m/s, and the twist is in its own frame.
    assert 3 < np.median([message.twist.twist.linear.x for message in odometry_messages]) < 7


def test_live_robot_with_external_odometry_and_a_compressed_best_effort_camera(probe, demo_clip, fast_network_settings):
    jpeg = cv2.imencode(".jpg", cv2.resize(cv2.VideoCapture(str(demo_clip)).read()[1], (272, 480)))[1]
    camera_info = make_message("sensor_msgs/CameraInfo")
    base_from_camera = StampedTransform("base_link", "lens", make_camera_pose(height=1.6, pitch=20, roll=-12))
    odom_from_base = np.eye(4)
    odom_from_base[0, 3] = 50
    stamps = generate_stamps()
    published_stamps = set()

    def publish_frame():
        stamp = next(stamps)
        published_stamps.add(stamp)
        probe.publish("/tf", transforms_to_msg([StampedTransform("odom", "base_link", odom_from_base, stamp)]))
        probe.publish("/front/camera_info", camera_info, **BEST_EFFORT)
        image = make_message("sensor_msgs/CompressedImage", header=make_header(stamp, "lens"), format="jpeg", data=jpeg)
        probe.publish("/front/image_raw/compressed", image, **BEST_EFFORT)

    results = probe.subscribe(PoseArray3D, "/hierpose/people")
    tf_messages = probe.subscribe(TFMessage, "/tf")
    probe.publish("/tf_static", transforms_to_msg([base_from_camera]), durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with probe.open_graph(fast_network_settings) as graph:
        graph.start_nodes(NodeSpec(name, remappings={"image": "/front/image_raw"}) for name in VEHICLE_STAGES)
        probe.wait_for_status("hierpose/pose2d", "No publisher on /front/image_raw")
        probe.wait_for_status("hierpose/pose2d", "/front/camera_info is all zeros", publish_frame)
        assert not results

        camera_info = camera_to_msg(Camera.from_fov(DEMO_FOV_DEG, 272, 480), 0)
        probe.wait_until(
            lambda: sum(len(result.people) >= 2 for result in results) > 3, publish_frame, paced_by=results
        )
        assert all(51 < person.position.x < 60 for person in results[-1].people)

        # Ctrl-C under `ros2 launch` delivers SIGINT twice.
        for process in graph.processes.values():
            process.send_signal(signal.SIGINT)
            process.send_signal(signal.SIGINT)
        assert {process.wait(WAIT_TIMEOUT_S) for process in graph.processes.values()} == {0}
    assert set(map(get_stamp, results)) <= published_stamps
    base_transforms = [tf for message in tf_messages for tf in message.transforms if tf.child_frame_id == "base_link"]
    assert {tf.transform.translation.x for tf in base_transforms} == {50}


def test_odometry_topic_provides_the_camera_pose(probe):
    camera = Camera.from_fov(60, 64, 48)
    pose = make_message("geometry_msgs/PoseWithCovariance", pose=pose_to_msg(make_camera_pose(x=7)))
    image = np.zeros((48, 64, 3), np.uint8)
    image[:24] = 99
    stamps = generate_stamps()

    def publish_frame():
        stamp = next(stamps)
        odometry = make_message(
            "nav_msgs/Odometry", header=make_header(stamp, "odom"), child_frame_id="lens", pose=pose
        )
        probe.publish("/wheels", odometry)
        probe.publish("/hierpose/camera_info", camera_to_msg(camera, stamp))
        probe.publish("/hierpose/image", image_to_msg(image, stamp, "lens"))

    motions = probe.subscribe(CameraMotion, "/hierpose/camera_motion")
    with probe.open_graph({"odometry.source": "/wheels", "input.frozen_timeout": 0}) as graph:
        graph.start_nodes([NodeSpec("visual_odometry")])
        probe.wait_until(lambda: motions, publish_frame)
    assert motions[0].world_from_camera[3] == pytest.approx(7)


def test_restarted_odometry_does_not_inherit_the_scale_of_its_previous_map(probe):
    """`ground_plane` keeps running. The speed changes across the restart, and with it the map's unit of length."""
    camera = Camera.from_fov(80, 480, 270)
    stamps = generate_stamps()
    motions = probe.subscribe(CameraMotion, "/hierpose/camera_motion")
    grounds = probe.subscribe(GroundPlane, "/hierpose/ground")

    def publish_frame(x):
        stamp = next(stamps)
        probe.publish("/hierpose/camera_info", camera_to_msg(camera, stamp))
        probe.publish("/hierpose/image", image_to_msg(render_street(camera, make_camera_pose(x=x)), stamp, "lens"))
        return stamp

    def drive_forward(start_x, step_m, frame_count):
        """Return the estimated distance over the true one, and the unit epoch."""
        ground_count = len(grounds)
        probe.wait_until(lambda: len(grounds) > ground_count, lambda: publish_frame(start_x), paced_by=grounds)
        for frame_index in range(1, frame_count + 1):
            stamp = publish_frame(start_x + step_m * frame_index)
            probe.wait_until(lambda stamp=stamp: get_stamp(grounds[-1]) == stamp)
        probe.wait_until(lambda: get_stamp(motions[-1]) == stamp)
        return motions[-1].world_from_camera[3] / (step_m * frame_count), motions[-1].unit_epoch

    with probe.open_graph({"ground.camera_height": 1.65}) as graph:
        graph.start_nodes([NodeSpec("visual_odometry"), NodeSpec("ground_plane")])
        first_scale, first_epoch = drive_forward(start_x=0, step_m=0.8, frame_count=15)
        kill_node(graph, "visual_odometry")
        graph.start_nodes([NodeSpec("visual_odometry")])
        second_scale, second_epoch = drive_forward(start_x=12, step_m=0.3, frame_count=15)
    assert first_scale == pytest.approx(1, abs=0.1)
    assert second_scale == pytest.approx(1, abs=0.1)
    assert second_epoch != first_epoch


def test_misspelled_parameter_stops_the_node_and_suggests_the_setting(probe, tmp_path):
    with (tmp_path / "log").open("w") as log_file, probe.open_graph({"ground.camera_hight": 1.2}, log_file) as graph:
        graph.start_nodes([NodeSpec("ground_plane")])
        assert graph.processes["ground_plane"].wait(WAIT_TIMEOUT_S) == EXIT_STATUS_BAD_INPUT
    assert re.search("ground.camera_hight.*ground.camera_height", (tmp_path / "log").read_text())


def test_monocular_demo_finds_three_upright_people(demo_clip, tmp_path):
    run_hierpose("demo", demo_clip, "--fov", DEMO_FOV_DEG, "--frames", 12, "--out", tmp_path)
    assert {"video.mp4", "people.mcap"} <= {path.name for path in tmp_path.iterdir()}
    lines = read_lines(tmp_path)
    assert len(lines) == 12
    assert len({person["id"] for line in lines for person in line["people"]}) == len(lines[-1]["people"]) == 3
    for person in lines[-1]["people"]:
        joints = np.array(person["joints"])
        ankles_to_shoulders = joints[5:7].mean(0) - joints[15:].mean(0)
        assert ankles_to_shoulders[2] > 0.96 * np.linalg.norm(ankles_to_shoulders)
