import re

import pytest

from hierpose_ros.errors import HierposeError
from hierpose_ros.messages.topics import sanitize_camera_name
from hierpose_ros.nodes.bringup.wiring import build_rig_specs


def test_camera_names_become_distinct_valid_tokens():
    tokens = [sanitize_camera_name(name) for name in ("cam-1", "01", "левая", "правая", "左", "右", "a  __b")]
    assert tokens[:2] == ["cam_1", "cam01"]
    assert len(set(tokens)) == len(tokens)
    assert all(re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*", token) for token in tokens)


def test_rig_with_colliding_namespaces_is_rejected():
    with pytest.raises(HierposeError, match="'cam_1'"):
        build_rig_specs({"cam-1": "", "cam 1": ""}, ["cam-1"], with_fusion=False, with_player=False)
