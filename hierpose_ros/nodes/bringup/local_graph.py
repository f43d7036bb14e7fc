"""Runs nodes as child processes on the local host, without `launch`. The demo, tests and benchmarks use it."""

import errno
import os
import random
import signal
import socket
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Self

from ament_index_python.packages import get_package_prefix

from hierpose_ros.errors import HierposeError
from hierpose_ros.messages import topics
from hierpose_ros.nodes.bringup.wiring import NodeSpec, write_parameter_file

SHUTDOWN_TIMEOUT_S = 5.0
"""From SIGINT to SIGKILL."""
PRIVATE_DOMAIN_IDS = range(30, 100)
"""Above the ids that robots commonly use, and below those whose UDP ports are in the ephemeral range."""

_domain_locks: list[socket.socket] = []


def select_serverless_discovery() -> None:
    """Unset the variables that make discovery depend on a Zenoh router, a discovery server or other hosts.

    Call before importing rclpy, which loads the middleware. Child processes inherit the change.
    """
    if "zenoh" in os.environ.get("RMW_IMPLEMENTATION", ""):
        del os.environ["RMW_IMPLEMENTATION"]
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS"):
        os.environ.pop(name, None)


def isolate_ros_domain() -> None:
    """Restrict DDS to loopback, in a domain that no other caller on this host holds. Call before `rclpy.init`.

    The lock on a domain is an abstract Unix socket, which is released when the process exits or calls this again.
    """
    lock = socket.socket(socket.AF_UNIX)
    for domain_id in random.SystemRandom().sample(PRIVATE_DOMAIN_IDS, len(PRIVATE_DOMAIN_IDS)):
        try:
            lock.bind(f"\0hierpose_ros/domain/{domain_id}")
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    else:
        lock.close()
        raise HierposeError(f"All {len(PRIVATE_DOMAIN_IDS)} private ROS domain ids are in use. Stop another demo.")
    if _domain_locks:
        _domain_locks.pop().close()
    _domain_locks.append(lock)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(domain_id)


class LocalGraph:
    """A context manager that terminates the processes that it started.

    `parameters` apply to every node. The processes' stdout and stderr go to `log_file`, or are inherited.
    """

    def __init__(self, parameters: Mapping[str, Any], log_file: IO[str] | None = None) -> None:
        self._parameters = parameters
        self._log_file = log_file
        self._parameter_directory = TemporaryDirectory()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.send_signal(signal.SIGINT)
        for process in self.processes.values():
            try:
                process.wait(SHUTDOWN_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._parameter_directory.cleanup()

    def start_nodes(
        self, specs: Iterable[NodeSpec], namespace: str = topics.NAMESPACE, command_prefix: Sequence[str] = ()
    ) -> None:
        """Start each node, and add it to `processes` under its label. `command_prefix` is a wrapper command."""
        executable_directory = Path(get_package_prefix("hierpose_ros")) / "lib" / "hierpose_ros"
        for spec in specs:
            command = [*command_prefix, str(executable_directory / spec.executable), "--ros-args"]
            parameters = {"use_sim_time": False, **self._parameters, **spec.parameters}
            command += ["--params-file", write_parameter_file(self._parameter_directory.name, parameters)]
            for name, target in {"__ns": spec.resolve_namespace(namespace), **spec.remappings}.items():
                command += ["-r", f"{name}:={target}"]
            self.start_process(spec.label, command)

    def start_process(self, label: str, command: Sequence[str]) -> None:
        self.processes[label] = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self._log_file, stderr=self._log_file
        )
