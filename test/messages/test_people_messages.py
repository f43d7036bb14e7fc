"""The messages in msg/, and the markers."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from scenes import make_body, make_camera_pose, run_monocular_pipeline

from hierpose_ros.messages import people_messages
from hierpose_ros.messages.markers import DELETE, MarkerBuilder
from hierpose_ros.messages.typestore import deserialize_message, serialize_message
from hierpose_ros.records import CameraMotion, Ground, Mounting, RoadPoints


def are_equal(first, second):
    """Compare records recursively, with arrays to within 1e-12."""
    if is_dataclass(first):
        return all(are_equal(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    if isinstance(first, dict):
        return first.keys() == second.keys() and are_equal(tuple(first.values()), tuple(second.values()))
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return np.allclose(first, second, rtol=0, atol=1e-12) if isinstance(first, np.ndarray) else first == second


def round_trip_cdr(message):
    return deserialize_message(serialize_message(message), message.__msgtype__)


@pytest.fixture(scope="module")
def lifting_result():
    bodies = [make_body(6, 1), make_body(9, -2, 90)]
    result = run_monocular_pipeline(lambda _: bodies, make_camera_pose(yaw=3, pitch=4), 3)[-1]
    assert len(result.people.people) == 2
    return result


@pytest.mark.parametrize("name", ["people_3d", "people_2d", "feet", "ground", "camera_motion"])
def test_record_round_trips_through_its_message(lifting_result, name):
    road = RoadPoints(np.ones((2, 3)), np.array([0.1, 0.2]), np.array([0.01, 0.02]))
    pose = make_camera_pose(1, 2, 3, 4)
    record = {
        "people_3d": replace(lifting_result.people, world_epoch=0),  # On ROS, CameraMotion carries the epoch.
        "people_2d": lifting_result.people.views[0].people,
        "feet": lifting_result.feet,
        "ground": Ground(7, "camera", lifting_result.people.ground, "the camera's height", 0.8, 2),
        "camera_motion": CameraMotion(7, "camera", "odom", pose, 2**40, np.eye(6), Mounting(height=2.0), 3, road),
    }[name]
    message = round_trip_cdr(getattr(people_messages, f"{name}_to_msg")(record))
    assert are_equal(record, getattr(people_messages, f"{name}_from_msg")(message))


def test_markers_keep_their_color_and_are_deleted_with_their_track(lifting_result):
    builder = MarkerBuilder()
    people = lifting_result.people
    removed_person, remaining_person = people.people
    previous = {(marker.ns, marker.id): marker for marker in round_trip_cdr(builder.build_markers(people)).markers}
    current = round_trip_cdr(builder.build_markers(replace(people, people=(remaining_person,)))).markers
    assert len({(marker.ns, marker.id) for marker in current}) == len(current)
    expected_deletions = {
        key for key in previous if key[1] == removed_person.id and key[0] not in ("ground", "cameras")
    }
    assert expected_deletions
    assert {(marker.ns, marker.id) for marker in current if marker.action == DELETE} == expected_deletions
    assert all(marker.color == previous[marker.ns, marker.id].color for marker in current if marker.action != DELETE)
