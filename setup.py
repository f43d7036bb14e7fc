"""Lets pip install the core. colcon builds from CMakeLists.txt and ignores this file."""

from setuptools import setup

setup()
