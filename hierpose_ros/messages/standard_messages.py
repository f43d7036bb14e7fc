"""People as the standard messages that other ROS software consumes: TF, PoseArray and PointCloud2."""

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.geometry.transforms import invert_transform, make_level_axes, make_transform, transform_points
from hierpose_ros.messages.common_messages import make_header, pose_to_msg
from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.records import People3D
from hierpose_ros.utils.arrays import Array, normalize_vectors

_POINT_SPACING_M = 0.04  # Less than a typical costmap cell.
_PERSON_RADIUS_M = 0.25
_CLEARING_RANGE_M = 12.0  # The costmap's raytrace_max_range, at which adjacent rays are _POINT_SPACING_M apart.
_CLEARING_RADIUS_M = 200.0  # Rays start at the robot, which must be inside the circle wherever the camera is.
_POINT_FIELD_FLOAT32 = 7


def _sample_circle(radius_m: float) -> Array:
    angles = np.arange(0, 2 * np.pi, _POINT_SPACING_M / radius_m)
    return radius_m * np.column_stack([np.cos(angles), np.sin(angles)])


_PERSON_CIRCLE = _sample_circle(_PERSON_RADIUS_M)
_CLEARING_CIRCLE = _sample_circle(_CLEARING_RANGE_M) * _CLEARING_RADIUS_M / _CLEARING_RANGE_M


def compute_body_transforms(people: People3D) -> list[StampedTransform]:
    """Return each person's REP-155 frame `body_<id>`: at the mid-hip, x forward, z toward the head."""
    joints = np.array([person.joints for person in people.people]).reshape(-1, skeleton.JOINT_COUNT, 3)
    z_axes = normalize_vectors(skeleton.compute_mid_shoulder(joints) - skeleton.compute_mid_hip(joints))
    x_axes = normalize_vectors(np.cross(skeleton.compute_left_axis(joints), z_axes))
    rotations = np.stack([x_axes, np.cross(z_axes, x_axes), z_axes], axis=-1)
    return [
        StampedTransform(people.frame_id, f"body_{person.id}", make_transform(rotation, person.position), people.stamp)
        for person, rotation in zip(people.people, rotations, strict=True)
    ]


def people_to_pose_array_msg(people: People3D) -> Message:
    """Return a PoseArray in the order of the people: each mid-hip, upright and rotated by the heading."""
    x_axis, y_axis, up = _compute_level_axes(people)
    poses = []
    for person in people.people:
        forward = np.cos(person.heading) * x_axis + np.sin(person.heading) * y_axis
        rotation = np.column_stack([forward, np.cross(up, forward), up])
        poses.append(pose_to_msg(make_transform(rotation, person.position)))
    return make_message("geometry_msgs/PoseArray", header=make_header(people.stamp, people.frame_id), poses=poses)


def people_to_cloud_msg(people: People3D) -> Message:
    """Return the costmap marking cloud: each person's joints, and a horizontal circle around the mid-hip."""
    circle = _PERSON_CIRCLE @ _compute_level_axes(people)[:2]
    points = [np.vstack([person.joints, person.position + circle]) for person in people.people]
    return _make_cloud_msg(people, np.concatenate([np.zeros((0, 3)), *points]))


def make_clearing_cloud_msg(people: People3D) -> Message:
    """Return the costmap clearing cloud: a horizontal circle around the camera, to which rays are traced."""
    camera_position = people.views[0].world_from_camera[:3, 3]
    return _make_cloud_msg(people, camera_position + _CLEARING_CIRCLE @ _compute_level_axes(people)[:2])


def _compute_level_axes(people: People3D) -> Array:
    return make_level_axes(people.up, np.array([1.0, 0.0, 0.0]))


def _make_cloud_msg(people: People3D, world_points: Array) -> Message:
    """Return a PointCloud2 in the first camera's frame, which a costmap without `sensor_frame` takes as the origin."""
    view = people.views[0]
    camera_points = transform_points(invert_transform(view.world_from_camera), world_points)
    fields = [
        make_message("sensor_msgs/PointField", name=name, offset=4 * index, datatype=_POINT_FIELD_FLOAT32, count=1)
        for index, name in enumerate("xyz")
    ]
    return make_message(
        "sensor_msgs/PointCloud2",
        header=make_header(people.stamp, view.people.camera.frame),
        height=1,
        width=len(camera_points),
        fields=fields,
        point_step=12,
        row_step=12 * len(camera_points),
        data=camera_points.astype("<f4").ravel().view(np.uint8),
        is_dense=True,
    )
