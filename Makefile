SHELL := bash
IN_VENV := source .venv/env.sh &&

# These reach the shell as variables, so that any character may be in a path.
override INPUT := $(value INPUT)
override DATA := $(value DATA)
export INPUT DATA

.PHONY: demo test bench lint setup lock

demo: setup
	@$(IN_VENV) hierpose demo $(ARGS) $${INPUT:+-- "$$INPUT"}

# Plugin autoloading is off because the plugins of a sourced ROS 2 are for an older pytest.
PARALLEL := -p xdist -p xdist_groups --numprocesses auto --maxprocesses 2 --dist loadgroup
test: setup
	@$(IN_VENV) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest $(PARALLEL) $(ARGS)

bench: setup
	@$(IN_VENV) pip install --quiet --no-deps --requirement requirements/peers.txt && python -m benchmarks "$$DATA" $(ARGS)

lint: setup
	@$(IN_VENV) ruff check . && ruff format --check . && mypy

setup:
	@tools/setup.sh

# Pins the latest release of each dependency. Requires uv.
COMPILE := uv pip compile --quiet --universal --upgrade --python-version 3.12 --no-header --no-annotate
lock:
	$(COMPILE) --extra dev setup.cfg requirements/scoring.in --no-emit-package opencv-python --output-file requirements/core.lock
	$(COMPILE) --constraint requirements/core.lock requirements/ros-jazzy.in --output-file requirements/ros-jazzy.lock
