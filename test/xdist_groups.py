"""A pytest plugin that assigns each test to a pytest-xdist group, which runs on one worker."""

from pathlib import Path

import pytest

NODE_TEST_DIRECTORY = Path(__file__).parent / "nodes"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group by file, so that module fixtures run once. Node tests share a group, so that one graph runs at a time."""
    for item in items:
        is_node_test = item.path.is_relative_to(NODE_TEST_DIRECTORY)
        group_name = "nodes" if is_node_test else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group_name))
