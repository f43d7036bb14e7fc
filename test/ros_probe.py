"""An ordinary rclpy node, with rosidl's message classes, through which tests feed and observe a graph."""

import time
from collections import defaultdict
from contextlib import contextmanager
from functools import cache

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from hierpose_ros.config import Settings
from hierpose_ros.messages.typestore import serialize_message
from hierpose_ros.nodes.bringup.local_graph import LocalGraph, isolate_ros_domain
from hierpose_ros.nodes.common.base import import_message_class
from hierpose_ros.pipeline.warm_up import warm_up_fusion, warm_up_odometry

WAIT_TIMEOUT_S = 180
"""Reached only by a failing test. It allows for starting a graph on a loaded machine."""
TICK_PERIOD_S = 0.1
RESPONSE_TIMEOUT_S = 1.0


class Probe:
    def __init__(self, node):
        self.node = node
        self.messages = defaultdict(list)
        """Everything received, by topic."""
        self.statuses = {}
        """The latest DiagnosticStatus, by node name."""
        self._publishers = {}
        self._graphs = []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._handle_diagnostics, 500)

    @contextmanager
    def open_graph(self, parameters, log_file=None):
        """Yield a LocalGraph. If one of its processes exits with an error, `wait_until` fails without a timeout."""
        with LocalGraph(parameters, log_file) as graph:
            self._graphs.append(graph)
            try:
                yield graph
            finally:
                self._graphs.remove(graph)

    def subscribe(self, message_class, topic, **qos):
        """Return the list to which the topic's messages are appended while the probe waits."""
        self.node.create_subscription(message_class, topic, self.messages[topic].append, QoSProfile(depth=500, **qos))
        return self.messages[topic]

    def publish(self, topic, message, **qos):
        """Publish a typestore message as an instance of its rosidl class."""
        message_class = import_message_class(message.__msgtype__)
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(message_class, topic, QoSProfile(depth=10, **qos))
        self._publishers[topic].publish(deserialize_message(serialize_message(message), message_class))

    def wait_until(self, condition, on_tick=None, *, paced_by=None, timeout_s=WAIT_TIMEOUT_S):
        """Spin until `condition()` holds, calling `on_tick` every TICK_PERIOD_S.

        With `paced_by`, a list from `subscribe`, a tick also waits up to RESPONSE_TIMEOUT_S for that list to grow.
        Simulated time then advances no faster than a loaded graph can follow.
        """
        deadline_s = time.monotonic() + timeout_s
        last_tick_time_s = -float("inf")
        response_count = 0
        while not condition():
            self._assert_no_process_failed()
            now_s = time.monotonic()
            assert now_s < deadline_s, (
                f"Timeout. Diagnostics: { {name: self.get_status(name) for name in self.statuses} }"
            )
            has_response = paced_by is None or len(paced_by) > response_count
            if on_tick and now_s - last_tick_time_s >= (TICK_PERIOD_S if has_response else RESPONSE_TIMEOUT_S):
                last_tick_time_s = now_s
                response_count = len(paced_by or ())
                on_tick()
            self._executor.spin_once(timeout_sec=0.02)

    def wait_for_status(self, node_name, expected_text, on_tick=None):
        """Wait for a new report from `node_name` whose message contains `expected_text`."""
        self.statuses.pop(node_name, None)
        self.wait_until(lambda: node_name in self.statuses and expected_text in self.get_status(node_name), on_tick)

    def get_status(self, node_name):
        return self.statuses[node_name].message

    def get_diagnostic_value(self, node_name, key):
        self.wait_until(lambda: node_name in self.statuses)
        return float(next(entry.value for entry in self.statuses[node_name].values if entry.key == key))

    def call_service(self, service_class, service_name, **request_fields):
        client = self.node.create_client(service_class, service_name)
        self.wait_until(client.service_is_ready)
        future = client.call_async(service_class.Request(**request_fields))
        self.wait_until(future.done)
        return future.result()

    def _assert_no_process_failed(self):
        """A negative exit status is a signal that the test has sent."""
        for graph in self._graphs:
            for label, process in graph.processes.items():
                assert (process.poll() or 0) <= 0, f"{label} exited with status {process.returncode}."

    def _handle_diagnostics(self, message):
        self.statuses.update({status.name: status for status in message.status})


@cache
def _compile_kernels():
    """Fill the kernel cache once, so that nodes do not compile concurrently while a timeout runs."""
    warm_up_odometry()
    warm_up_fusion(Settings())


@contextmanager
def open_probe():
    """Yield a probe in a private ROS domain, which the processes started in this context inherit."""
    _compile_kernels()
    isolate_ros_domain()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("probe")
    try:
        yield Probe(node)
    finally:
        node.destroy_node()
        rclpy.shutdown()


def kill_node(graph, label):
    graph.processes[label].kill()
    graph.processes[label].wait()
