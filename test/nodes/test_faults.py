"""A live vehicle graph reports each fault, survives it, and continues with the next valid frame."""

import signal
import sys
from dataclasses import replace
from itertools import count, pairwise

import cv2
import numpy as np
import pytest
from conftest import REPOSITORY_ROOT, require_module, run_hierpose

require_module("rclpy")
require_module("hierpose_ros.msg")

from geometry_msgs.msg import PoseArray
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import DurabilityPolicy
from ros_probe import WAIT_TIMEOUT_S, kill_node, open_probe
from scenes import make_body, make_camera_pose, project_keypoints
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from hierpose_ros.config import iterate_settings
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.geometry.transforms import transform_points
from hierpose_ros.messages.camera_messages import camera_to_msg, image_to_msg
from hierpose_ros.messages.common_messages import get_stamp, pose_from_msg, transforms_to_msg, vector_from_msg
from hierpose_ros.messages.people_messages import people_2d_to_msg
from hierpose_ros.messages.typestore import make_message
from hierpose_ros.msg import CameraMotion, GroundPlane, PoseArray2D, PoseArray3D
from hierpose_ros.networks.zoo.catalogue import DEMO_FOV_DEG
from hierpose_ros.nodes.bringup.wiring import build_vehicle_specs
from hierpose_ros.records import People2D, Person2D
from hierpose_ros.utils.stamps import to_nanoseconds

LATCHED = {"durability": DurabilityPolicy.TRANSIENT_LOCAL}
CAMERA = replace(Camera.from_fov(DEMO_FOV_DEG, 272, 480), frame="lens")
NODE_SPECS = {spec.executable: spec for spec in build_vehicle_specs({"image": "/front/image"}, with_player=False)}
NAMESPACE = "robot/left"
POSE2D_NODE = f"{NAMESPACE}/pose2d"
LIFTING_NODE = f"{NAMESPACE}/lifting"
FRAME_PERIOD_NS = to_nanoseconds(0.1)


class RobotSimulator:
    """A 10 Hz camera that repeats one image. Its CameraInfo is latched, and published once."""

    def __init__(self, probe, graph, image, log_path):
        self.probe = probe
        self.graph = graph
        self.image = image
        self.log_path = log_path
        self.stamps = count(to_nanoseconds(100), FRAME_PERIOD_NS)
        self.results = probe.subscribe(PoseArray3D, f"/{NAMESPACE}/people")
        probe.publish("/front/camera_info", camera_to_msg(CAMERA, 0), **LATCHED)

    def publish_image(self, image=None, stamp=None, frame_id="lens", byte_count=None):
        stamp = next(self.stamps) if stamp is None else stamp
        message = image_to_msg(self.image if image is None else image, stamp, frame_id)
        self.probe.publish("/front/image", replace(message, data=message.data[:byte_count]))

    def wait_until(self, condition, publish_frame=None):
        self.probe.wait_until(condition, publish_frame or self.publish_image, paced_by=self.results)

    def wait_for_ids(self, publish_frame=None):
        """Publish frames until three of them yield at least two people, and return the ids in the last."""
        start_index = len(self.results)
        start_stamp = next(self.stamps)

        def get_new_results():
            # The upper bound excludes results that are still in transit from before a backward jump in time.
            return [
                result
                for result in self.results[start_index:]
                if len(result.people) >= 2 and 0 < get_stamp(result) - start_stamp < to_nanoseconds(60)
            ]

        self.wait_until(lambda: len(get_new_results()) >= 3, publish_frame)
        return {person.id for person in get_new_results()[-1].people}

    def start_node(self, executable):
        self.graph.start_nodes([NODE_SPECS[executable]], NAMESPACE)


@pytest.fixture(scope="module")
def robot(demo_clip, fast_network_settings, tmp_path_factory):
    image = cv2.resize(cv2.VideoCapture(str(demo_clip)).read()[1], (CAMERA.width, CAMERA.height))
    settings = {"odometry.source": "static", "graph.body_frames": True, "input.frozen_timeout": 0}
    log_path = tmp_path_factory.mktemp("graph") / "log"
    with (
        open_probe() as probe,
        log_path.open("w") as log_file,
        probe.open_graph(fast_network_settings | settings, log_file) as graph,
    ):
        robot = RobotSimulator(probe, graph, image, log_path)
        graph.start_nodes(NODE_SPECS.values(), NAMESPACE)
        robot.wait_for_ids()
        yield robot
    people = [person for result in robot.results for person in result.people]
    assert all(np.isfinite([*person.joints, *person.position_covariance]).all() for person in people)
    assert "Traceback" not in log_path.read_text()


@pytest.mark.parametrize(
    ("fault", "expected_text"),
    [
        pytest.param({"image": np.zeros((480, 272, 3), np.uint8)}, "has no contrast", id="black"),
        pytest.param({"image": np.full((272, 480, 3), 99, np.uint8)}, "swapped", id="transposed"),
        pytest.param({"byte_count": 1000}, "decode", id="truncated"),
        pytest.param({"stamp": 0}, "stamp of zero", id="zero stamp"),
    ],
)
def test_invalid_frame_is_skipped_counted_and_logged_once(robot, fault, expected_text):
    skipped_count = robot.probe.get_diagnostic_value(POSE2D_NODE, "skipped")
    for _ in range(2):
        robot.probe.wait_for_status(POSE2D_NODE, expected_text, lambda: robot.publish_image(**fault))
    assert robot.probe.get_diagnostic_value(POSE2D_NODE, "skipped") > skipped_count
    assert sum(expected_text in line and "pose2d" in line for line in robot.log_path.read_text().splitlines()) == 1
    robot.wait_for_ids()


def test_repeated_stamp_is_reported_by_a_busy_node_and_ids_are_kept(robot):
    """SIGSTOP keeps the node from taking the first image before the second has arrived, as overload does."""
    ids = robot.wait_for_ids()
    process = robot.graph.processes["pose2d"]
    process.send_signal(signal.SIGSTOP)
    stamp = next(robot.stamps)
    robot.publish_image(stamp=stamp)
    robot.publish_image(stamp=stamp)
    process.send_signal(signal.SIGCONT)
    robot.probe.wait_for_status(POSE2D_NODE, "repeated or out-of-order stamp")
    assert robot.wait_for_ids() & ids


def test_time_loop_new_resolution_and_reset_service_each_issue_new_ids(robot):
    id_sets = [robot.wait_for_ids()]
    robot.stamps = count(to_nanoseconds(1), FRAME_PERIOD_NS)
    id_sets.append(robot.wait_for_ids())
    id_sets.append(robot.wait_for_ids(lambda: robot.publish_image(cv2.resize(robot.image, (204, 360)))))
    id_sets.append(robot.wait_for_ids())
    assert all(max(before) < min(after) for before, after in pairwise(id_sets))
    assert robot.probe.call_service(Trigger, f"/{NAMESPACE}/reset").success
    robot.wait_until(lambda: min((person.id for person in robot.results[-1].people), default=0) > max(id_sets[-1]))


def test_recorded_stamps_with_a_wall_clock_are_reported(robot):
    robot.probe.wait_for_status(LIFTING_NODE, "Set use_sim_time to true", robot.publish_image)
    assert robot.probe.get_diagnostic_value(LIFTING_NODE, "age (s)") > 1e6


def test_overload_drops_and_counts_frames(robot):
    def publish_burst():
        for _ in range(8):
            robot.publish_image()

    dropped_count = robot.probe.get_diagnostic_value(POSE2D_NODE, "dropped")
    robot.wait_until(
        lambda: robot.probe.get_diagnostic_value(POSE2D_NODE, "dropped") > dropped_count + 5, publish_burst
    )
    robot.wait_for_ids()


def test_standard_messages_agree_with_the_people(robot):
    probe = robot.probe
    pose_arrays = probe.subscribe(PoseArray, f"/{NAMESPACE}/poses")
    clouds = probe.subscribe(PointCloud2, f"/{NAMESPACE}/cloud")
    clearing_clouds = probe.subscribe(PointCloud2, f"/{NAMESPACE}/clearing_cloud")
    tf_messages = probe.subscribe(TFMessage, "/tf")

    def get_body_transforms():
        return [tf for message in tf_messages for tf in message.transforms if tf.child_frame_id.startswith("body_")]

    def find_common_stamps():
        streams = (robot.results, pose_arrays, clouds, clearing_clouds, get_body_transforms())
        return set.intersection(*(set(map(get_stamp, stream)) for stream in streams))

    robot.wait_until(find_common_stamps)
    stamp = max(find_common_stamps())
    result, pose_array, cloud = (
        next(message for message in reversed(stream) if get_stamp(message) == stamp)
        for stream in (robot.results, pose_arrays, clouds)
    )
    body_transforms = {tf.child_frame_id: tf for tf in get_body_transforms() if get_stamp(tf) == stamp}
    points = transform_points(pose_from_msg(result.views[0].pose), np.frombuffer(cloud.data, "<f4").reshape(-1, 3))
    assert cloud.header.frame_id == clearing_clouds[-1].header.frame_id == "lens"
    for person, pose in zip(result.people, pose_array.poses, strict=True):
        tf = body_transforms[f"body_{person.id}"]
        world_from_body = pose_from_msg(
            make_message("geometry_msgs/Pose", position=tf.transform.translation, orientation=tf.transform.rotation)
        )
        joints = np.reshape(person.joints, (17, 3))
        assert tf.header.frame_id == "odom"
        assert np.allclose(world_from_body[:3, 3], vector_from_msg(person.position))
        assert world_from_body[:3, 2] @ (joints[0] - joints[11]) > 0.4  # z points from the hip to the nose.
        assert world_from_body[:3, 1] @ (joints[5] - joints[6]) > 0.2  # y points to the left shoulder.
        assert pose.position == person.position
        assert pose_from_msg(pose)[:3, 0] @ world_from_body[:3, 0] > 0.8
        assert np.linalg.norm(points - joints[0], axis=1).min() < 1e-4


def test_parameters_have_descriptions_and_ranges(robot):
    names = ["pose2d.memory", "pose2d.threads", "ground.camera_height"]
    response = robot.probe.call_service(DescribeParameters, f"/{POSE2D_NODE}/describe_parameters", names=names)
    memory, threads, camera_height = response.descriptors
    assert memory.description == dict(iterate_settings())["pose2d.memory"].description
    assert memory.floating_point_range[0].to_value == 60
    assert threads.integer_range[0].to_value == 256
    assert camera_height.floating_point_range[0].to_value == 100


def test_subscriber_example_crops_people(robot):
    pytest.importorskip("message_filters")
    pytest.importorskip("cv_bridge")
    ros_arguments = ["--ros-args", "-r", "image:=/front/image", "-r", f"__ns:=/{NAMESPACE}"]
    robot.graph.start_process("example", [sys.executable, REPOSITORY_ROOT / "examples/subscriber.py", *ros_arguments])
    robot.wait_until(lambda: "crop shape (" in robot.log_path.read_text())
    kill_node(robot.graph, "example")


@pytest.mark.parametrize(
    ("executable", "output_class", "output_topic"),
    [
        pytest.param("pose2d", PoseArray2D, "people_2d", id="pose2d"),
        pytest.param("visual_odometry", CameraMotion, "camera_motion", id="visual_odometry"),
        pytest.param("ground_plane", GroundPlane, "ground", id="ground_plane"),
        pytest.param("lifting", PoseArray, "poses", id="lifting"),
        pytest.param("visualizer", MarkerArray, "markers", id="visualizer"),
        pytest.param("overlay", Image, "overlay", id="overlay"),
    ],
)
def test_graph_recovers_when_one_node_is_killed(robot, executable, output_class, output_topic):
    outputs = robot.probe.subscribe(output_class, f"/{NAMESPACE}/{output_topic}")
    ids = robot.wait_for_ids()
    kill_node(robot.graph, executable)
    restart_stamp = next(robot.stamps)
    outputs.clear()
    robot.start_node(executable)

    def has_new_output():
        stamped = [marker for array in outputs for marker in array.markers] if output_class is MarkerArray else outputs
        return any(get_stamp(message) > restart_stamp for message in stamped)

    robot.wait_until(has_new_output)
    if executable == "pose2d":
        assert min(robot.wait_for_ids()) > max(ids)
    else:
        assert robot.wait_for_ids() & ids
    assert robot.graph.processes[executable].poll() is None


def test_doctor_names_a_missing_node_and_a_missing_input(robot):
    kill_node(robot.graph, "ground_plane")
    robot.probe.wait_for_status(POSE2D_NODE, "No messages on /front/image")
    report = run_hierpose("doctor", "--namespace", NAMESPACE, expected_status=1)
    robot.start_node("ground_plane")
    assert f"{NAMESPACE}/ground_plane is not running" in report
    assert f"{POSE2D_NODE}: No messages on /front/image" in report
    assert "lifting is not running" not in report


@pytest.mark.parametrize(
    ("frame_id", "base_from_camera", "expected_text"),
    [
        pytest.param("body", np.eye(4), "body frame", id="body frame"),
        pytest.param("scaled", make_camera_pose(x=300, height=1200), "in metres", id="millimetres"),
        pytest.param("detached", None, "no TF from 'wheels'", id="no odometry"),
    ],
)
def test_invalid_tf_is_reported_and_gives_no_camera_pose(robot, frame_id, base_from_camera, expected_text):
    """A second odometry node runs in the namespace `frame_id`."""
    settings = {"odometry.base_frame": f"{frame_id}_base"}
    if base_from_camera is None:
        # The robot's own node receives these images too, and connects their frame to `odom`.
        settings |= {"odometry.source": "tf", "odometry.frame": "wheels"}
    else:
        transform = StampedTransform(f"{frame_id}_base", frame_id, base_from_camera)
        robot.probe.publish("/tf_static", transforms_to_msg([transform]), **LATCHED)
    motions = robot.probe.subscribe(CameraMotion, f"/{frame_id}/camera_motion", **LATCHED)
    with robot.probe.open_graph(settings) as graph:
        graph.start_nodes([NODE_SPECS["visual_odometry"]], frame_id)
        robot.probe.wait_for_status(
            f"{frame_id}/visual_odometry", expected_text, lambda: robot.publish_image(frame_id=frame_id)
        )
    assert not motions


def test_external_keypoints_may_be_non_finite_but_not_too_few(robot):
    """This replaces the shared graph's pose2d node, so it is the module's last test."""
    robot.graph.processes["pose2d"].send_signal(signal.SIGINT)
    assert robot.graph.processes["pose2d"].wait(WAIT_TIMEOUT_S) == 0
    camera = replace(Camera.from_fov(80, 1240, 720), frame="lens")
    keypoints = project_keypoints([make_body(5, 1), make_body(5, -1)], make_camera_pose(), camera)[..., :2]
    keypoints[0, 7] = np.nan
    keypoints[1, :3] = np.inf
    box = np.array([0.0, 0.0, 900.0, 700.0])

    def publish_keypoints(joint_count=17):
        stamp = next(robot.stamps)
        people = tuple(
            Person2D(person_id, 0.9, True, box, pixels[:joint_count], np.ones(joint_count), np.zeros(0))
            for person_id, pixels in enumerate(keypoints)
        )
        robot.publish_image(stamp=stamp)
        robot.probe.publish(f"/{NAMESPACE}/people_2d", people_2d_to_msg(People2D(stamp, camera, people)))

    robot.probe.wait_for_status(LIFTING_NODE, "13 keypoints", lambda: publish_keypoints(joint_count=13))
    assert robot.wait_for_ids(publish_keypoints) == {0, 1}
