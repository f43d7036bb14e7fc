"""tools/select_python.sh, on a PATH that has only mock interpreters and the utilities that the script calls."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import REPOSITORY_ROOT, require_module


class MockMachine:
    def __init__(self, directory):
        self.bin_directory = directory / "bin"
        self.pyenv_root = directory / "pyenv"
        self.bin_directory.mkdir()
        for utility in ("bash", "cut", "dirname"):
            (self.bin_directory / utility).symlink_to(shutil.which(utility))
        self.add_command("uname", "echo Linux x86_64")

    def add_command(self, name, script):
        """Write a shell script at `name`, which is relative to the directory on PATH, and return its path."""
        path = self.bin_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    def add_python(self, name, minor, missing_modules=("rclpy",)):
        """Add an interpreter that reports version 3.`minor` and cannot import `missing_modules`."""
        preamble = (
            f"import sys, {'sysconfig' if 'rclpy' in missing_modules else 'sysconfig, rclpy'}; "
            f"sysconfig.get_config_vars(); sys.version_info = (3, {minor}, 0); "
            f"sys.modules.update(dict.fromkeys({list(missing_modules)}))"
        )
        print_version = f'[ "$1" = -V ] && echo Python 3.{minor}.0 && exit'
        return self.add_command(name, f'{print_version}\nexec "{sys.executable}" -c "{preamble}\n$2"')

    def select_python(self, **variables):
        environment = {name: value for name, value in os.environ.items() if name not in ("PYTHON", "ROS_DISTRO")}
        environment |= {"PATH": str(self.bin_directory), "PYENV_ROOT": str(self.pyenv_root)} | variables
        command = [REPOSITORY_ROOT / "tools/select_python.sh"]
        return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


@pytest.fixture
def machine(tmp_path):
    return MockMachine(tmp_path)


def test_the_pinned_version_is_preferred_to_python3(machine):
    machine.add_python("python3", 13)
    expected = machine.add_python("python3.14", 14)
    assert machine.select_python().stdout == f"wheels {expected}\n"


def test_failing_shims_and_interpreters_without_venv_are_skipped(machine):
    machine.add_python("python3", 15)
    machine.add_python("python3.13", 13, missing_modules=("rclpy", "ensurepip"))
    machine.add_command("python3.14", "exit 127")
    machine.add_command("python3.12", "exit 127")
    expected = machine.add_python(machine.pyenv_root / "versions/3.12.1/bin/python3.12", 12)
    assert machine.select_python().stdout == f"wheels {expected}\n"


def test_only_python_3_15_selects_the_core_and_says_why(machine):
    expected = machine.add_python("python3", 15)
    result = machine.select_python()
    assert result.stdout == f"none {expected}\n"
    assert "Python 3.12 to 3.14" in result.stderr
    assert "one process" in result.stderr


def test_another_architecture_selects_the_core(machine):
    machine.add_command("uname", "echo Linux aarch64")
    expected = machine.add_python("python3", 12)
    result = machine.select_python()
    assert result.stdout == f"none {expected}\n"
    assert "x86-64" in result.stderr


@pytest.mark.parametrize("value", ["3.12", "python3.12"])
def test_the_python_variable_overrides_the_search(machine, value):
    machine.add_python("python3.14", 14)
    machine.add_python("python3.12", 12)
    ros_source, python = machine.select_python(PYTHON=value).stdout.split()
    assert ros_source == "wheels"
    assert python.endswith("python3.12")


def test_python_3_11_is_rejected(machine):
    machine.add_python("python3", 11)
    result = machine.select_python()
    assert (result.returncode, result.stdout) == (2, "")
    assert "3.12" in result.stderr


def test_a_sourced_ros_keeps_its_interpreter(machine):
    require_module("rclpy")
    machine.add_python("python3.14", 14)
    expected = machine.add_python("python3", 12, missing_modules=())
    assert machine.select_python(ROS_DISTRO="jazzy").stdout == f"sourced {expected}\n"


def test_a_sourced_humble_is_rejected(machine):
    require_module("rclpy")
    machine.add_python("python3.14", 14)
    machine.add_python("python3", 10, missing_modules=())
    result = machine.select_python(ROS_DISTRO="humble")
    assert (result.returncode, result.stdout) == (2, "")
    assert "humble" in result.stderr
    assert "3.10" in result.stderr
