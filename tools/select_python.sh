#!/usr/bin/env bash
# Selects the Python interpreter for .venv/, and prints "ROS_SOURCE INTERPRETER". ROS_SOURCE is one of:
#   sourced  the interpreter imports the rclpy of the sourced ROS 2
#   wheels   the ROS 2 wheels in requirements/ros-jazzy.lock have a build for the interpreter
#   none     only the core can be installed; the reason is printed to stderr
# PYTHON restricts the search to one interpreter (a command or a path) or to one version (such as 3.12).
set -euo pipefail
shopt -s nullglob

MIN_MINOR=12
# .python-version holds the latest version for which the ROS 2 wheels exist.
MAX_WHEEL_MINOR=$(cut -d. -f2 "$(dirname "$0")/../.python-version")
MAX_SEARCHED_MINOR=$((MAX_WHEEL_MINOR + 5))

exit_with_error() { echo "setup: $1" >&2 && exit 2; }

# list_interpreters VERSION: every pythonVERSION on PATH, then pyenv's, whose shims fail for an inactive version.
list_interpreters() {
  type -aP "python$1" || true
  for path in "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/*/bin/"python$1"; do echo "$path"; done
}

# Lists the interpreters in order of preference: the pinned version, python3, then the other versions, latest first.
list_candidates() {
  if [[ ${PYTHON:-} =~ ^3\.[0-9]+$ ]]; then
    list_interpreters "$PYTHON"
  elif [[ -n ${PYTHON:-} ]]; then
    echo "$PYTHON"
  else
    list_interpreters "3.$MAX_WHEEL_MINOR"
    type -aP python3 || true
    for ((minor = MAX_SEARCHED_MINOR; minor >= MIN_MINOR; minor--)); do list_interpreters "3.$minor"; done
  fi
}

# find_interpreter CODE: print the first candidate that runs CODE without an exception.
find_interpreter() {
  for candidate in "${candidates[@]}"; do
    if "$candidate" -c "$1" &>/dev/null; then echo "$candidate" && return; fi
  done
  return 1
}

mapfile -t candidates < <(list_candidates)
supports_core="import ensurepip, sys, sysconfig, venv
if sys.version_info < (3, $MIN_MINOR) or sysconfig.get_config_var('Py_GIL_DISABLED'): sys.exit(1)"
supports_wheels="$supports_core
if sys.version_info[:2] > (3, $MAX_WHEEL_MINOR): sys.exit(1)"
requirement="Python 3.$MIN_MINOR or later with its venv module (python3-venv on Debian and Ubuntu)"

if [[ -n ${ROS_DISTRO:-} ]]; then
  if python=$(find_interpreter "$supports_core"$'\nimport rclpy'); then
    echo "sourced $python" && exit
  elif python=$(find_interpreter "import rclpy"); then
    exit_with_error "The sourced ROS 2 ($ROS_DISTRO) uses $("$python" -V), but hierpose_ros requires $requirement. \
Source Jazzy or later, or use a shell with no ROS 2 sourced."
  fi
fi

if [[ $(uname -sm) != "Linux x86_64" ]]; then
  reason="the ROS 2 wheels are for x86-64 Linux only. Source ROS 2 to run the nodes"
elif python=$(find_interpreter "$supports_wheels"); then
  echo "wheels $python" && exit
else
  reason="the ROS 2 wheels require Python 3.$MIN_MINOR to 3.$MAX_WHEEL_MINOR. \
To run the nodes, install one with its venv module${PYTHON:+ and unset PYTHON}, or source ROS 2"
fi

python=$(find_interpreter "$supports_core") ||
  exit_with_error "Found no usable interpreter${PYTHON:+ for PYTHON=$PYTHON}. Install $requirement, or set PYTHON to one."
echo "setup: only the core is set up, on $("$python" -V), so the demo runs in one process and the node tests skip." >&2
echo "setup: no ROS 2 is sourced for this Python, and $reason." >&2
echo "none $python"
