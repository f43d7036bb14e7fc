import numpy as np
import pytest
from scenes import CAMERA, make_body, make_camera_pose, run_monocular_pipeline

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.lifting.target_frame import transform_to_target_frame


@pytest.fixture(scope="module")
def people():
    """A person who faces x at (4, 8), 6 m in front of a camera that faces y."""
    return run_monocular_pipeline(lambda _: [make_body(4, 8, 0)], make_camera_pose(4, 2, yaw=90), 3)[-1].people


@pytest.mark.parametrize(
    ("child_frame", "transform"),
    [
        (CAMERA.frame, make_camera_pose(x=1)),
        ("odom", make_camera_pose(x=1) @ np.linalg.inv(make_camera_pose(4, 2, yaw=90))),
    ],
    ids=["through_camera", "through_world"],
)
def test_people_are_expressed_in_a_vehicle_frame(people, child_frame, transform):
    transform_buffer = TransformBuffer()
    transform_buffer.add_transforms([StampedTransform("base_link", child_frame, transform)])
    result = transform_to_target_frame(people, "base_link", transform_buffer)
    (person,) = result.people
    assert result.frame_id == "base_link"
    assert person.position[:2] == pytest.approx([7, 0], abs=0.25)
    assert np.degrees(person.heading) == pytest.approx(-90, abs=20)


def test_missing_transform_raises_an_error_that_names_both_frames(people):
    with pytest.raises(HierposeError, match=r"'odom'.*'base_link'"):
        transform_to_target_frame(people, "base_link", TransformBuffer())
