"""The private ROS domains of the demo and the tests."""

import os
import subprocess
import sys

from conftest import require_module

require_module("ament_index_python")

from hierpose_ros.nodes.bringup import local_graph

SELECT_DOMAIN_SCRIPT = """
import sys
from hierpose_ros.nodes.bringup import local_graph

local_graph.PRIVATE_DOMAIN_IDS = [int(sys.argv[1])]
local_graph.isolate_ros_domain()
"""


def test_domain_id_is_exclusive_to_the_process_that_holds_it():
    local_graph.isolate_ros_domain()
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    command = [sys.executable, "-c", SELECT_DOMAIN_SCRIPT, os.environ["ROS_DOMAIN_ID"]]
    assert "domain ids are in use" in subprocess.run(command, capture_output=True, text=True).stderr


def test_demo_discovery_does_not_depend_on_a_router_or_server(monkeypatch):
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")
    monkeypatch.setenv("ROS_DISCOVERY_SERVER", "localhost:11811")
    local_graph.select_serverless_discovery()
    assert not os.environ.keys() & {"RMW_IMPLEMENTATION", "ROS_DISCOVERY_SERVER"}
