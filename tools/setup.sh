#!/usr/bin/env bash
# Creates .venv/ with the locked dependencies, the `hierpose` command and, where ROS 2 is available, a colcon workspace.
# A step is skipped when its inputs are unchanged. Afterwards: source .venv/env.sh
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
venv=$root/.venv

# is_outdated STEP FINGERPRINT: whether FINGERPRINT differs from the one that mark_done last recorded for STEP.
is_outdated() { [[ ! -f $venv/done/$1 || $(<"$venv/done/$1") != "$2" ]]; }
mark_done() { mkdir -p "$venv/done" && printf '%s' "$2" >"$venv/done/$1"; }
hash_files() { cat "$@" | cksum; }
exit_with_error() { echo "setup: $1" >&2 && exit 2; }
run_logged() {
  "$@" >"$venv/setup.log" 2>&1 && return
  tail -n 40 "$venv/setup.log" >&2
  exit_with_error "'$*' failed. The full log is .venv/setup.log."
}

# A shell that has sourced .venv/env.sh keeps that environment: its rclpy is not a ROS 2 install.
if [[ ${VIRTUAL_ENV:-} == "$venv" && -f $venv/done/environment ]]; then
  read -r ros_source _ <<<"$(<"$venv/done/environment")"
else
  [[ ${VIRTUAL_ENV:-} != "$venv" ]] ||
    exit_with_error ".venv/ must be recreated, but is active in this shell. Run this command in a new shell."
  selection=$(tools/select_python.sh)
  read -r ros_source python <<<"$selection"
  environment="$ros_source ${ROS_DISTRO:-} $("$python" -V) $root"
  if is_outdated environment "$environment"; then
    echo "setup: creating .venv/ with $("$python" -V)"
    venv_options=(--clear)
    [[ $ros_source == sourced ]] && venv_options+=(--system-site-packages)
    "$python" -m venv "${venv_options[@]}" "$venv"
    mark_done environment "$environment"
  fi
fi

lock_files=(requirements/core.lock)
[[ $ros_source == wheels ]] && lock_files+=(requirements/ros-jazzy.lock)
packages_hash=$(hash_files "${lock_files[@]}" setup.cfg)
if is_outdated packages "$packages_hash"; then
  echo "setup: installing the locked dependencies into .venv/"
  run_logged "$venv/bin/python" -m pip install --no-deps "${lock_files[@]/#/--requirement=}"
  run_logged "$venv/bin/python" -m pip install --no-deps --editable .
  mark_done packages "$packages_hash"
fi

{
  printf 'source %q\n' "$venv/bin/activate"
  if [[ $ros_source == wheels ]]; then
    printf 'export AMENT_PREFIX_PATH=%q CMAKE_PREFIX_PATH=%q\n' "$venv" "$venv"
    printf 'export LD_LIBRARY_PATH=%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n' "$venv/lib"
  fi
} >"$venv/env.sh"

[[ $ros_source == none ]] && exit 0

workspace=$venv/workspace
workspace_hash=$(hash_files package.xml CMakeLists.txt msg/* tools/node.py.in "${lock_files[@]}" && ls launch/*.py config rviz)
if is_outdated workspace "$workspace_hash"; then
  include_directory=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  command -v cmake >/dev/null && command -v c++ >/dev/null && [[ -f $include_directory/Python.h ]] ||
    exit_with_error "Building the messages requires cmake, a C++ compiler and $include_directory/Python.h. \
On Debian and Ubuntu: sudo apt install cmake g++ ${include_directory##*/}-dev"
  echo "setup: building the ROS 2 package"
  rm -rf "$workspace"
  # Link the entries, not the checkout: CMake rejects a source directory that contains the NumPy it builds against.
  mkdir -p "$workspace/src/hierpose_ros"
  ln -s "$root"/{package.xml,CMakeLists.txt,hierpose_ros,msg,launch,config,rviz,tools} "$workspace/src/hierpose_ros"
  if [[ $ros_source == wheels ]]; then
    ln -s "$root/tools/tf2_msgs" "$workspace/src"
    # The wheels' CMake exports contain the Python include path of the machine that built them.
    sed -i -E 's|(INTERFACE_INCLUDE_DIRECTORIES) "/opt/python[^"]*"|\1 ""|' "$venv"/share/*/cmake/*generator_pyExport.cmake
  fi
  (
    set +u
    source "$venv/env.sh"
    cd "$workspace"
    run_logged python -m colcon build --symlink-install --cmake-args -DBUILD_TESTING=OFF -DPython3_EXECUTABLE="$venv/bin/python"
  )
  mark_done workspace "$workspace_hash"
fi
{
  printf 'source %q\n' "$workspace/install/local_setup.bash"
  # The checkout comes first on PYTHONPATH, so that an edit or a new module needs no rebuild.
  printf 'export PYTHONPATH=%q:$PYTHONPATH\n' "$root"
} >>"$venv/env.sh"
