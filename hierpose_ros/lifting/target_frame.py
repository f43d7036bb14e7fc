"""Transformation of results to the configured target frame."""

from dataclasses import replace

from hierpose_ros.body.skeleton import compute_heading
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.records import People3D, Person3D, View
from hierpose_ros.utils.arrays import Array


def transform_to_target_frame(people: People3D, target_frame: str, transform_buffer: TransformBuffer) -> People3D:
    """Express `people` in `target_frame`; an empty name leaves them unchanged.

    Velocities are only rotated, so they remain relative to the ground even if the target frame moves. Raises
    HierposeError if `transform_buffer` has no transform to the target frame at the stamp.
    """
    if target_frame in ("", people.frame_id):
        return people
    target_from_world = _lookup_target_from_world(people, target_frame, transform_buffer)
    ground = people.ground and people.ground.apply_transform(target_from_world)
    up = target_from_world[:3, 2] if ground is None else ground.normal
    transformed_people = tuple(_transform_person(person, target_from_world, up) for person in people.people)
    views = tuple(View(target_from_world @ view.world_from_camera, view.people) for view in people.views)
    return replace(people, frame_id=target_frame, people=transformed_people, views=views, ground=ground)


def _lookup_target_from_world(people: People3D, target_frame: str, transform_buffer: TransformBuffer) -> Array:
    # The path through the camera comes first: for a frame on the vehicle, it does not depend on the odometry's TF.
    view = people.views[0]
    target_from_camera = transform_buffer.lookup_transform(target_frame, view.people.camera.frame, people.stamp)
    if target_from_camera is not None:
        return target_from_camera @ invert_transform(view.world_from_camera)
    target_from_world = transform_buffer.lookup_transform(target_frame, people.frame_id, people.stamp)
    if target_from_world is None:
        raise HierposeError(
            f"TF has no transform from '{people.frame_id}' to the target frame '{target_frame}'. "
            "Publish that transform, or change target_frame."
        )
    return target_from_world


def _transform_person(person: Person3D, target_from_world: Array, up: Array) -> Person3D:
    rotation = target_from_world[:3, :3]
    joints = transform_points(target_from_world, person.joints)
    return replace(
        person,
        position=transform_points(target_from_world, person.position),
        position_covariance=rotation @ person.position_covariance @ rotation.T,
        velocity=rotation @ person.velocity,
        velocity_covariance=rotation @ person.velocity_covariance @ rotation.T,
        heading=float(compute_heading(joints, up)),
        joints=joints,
        joint_covariances=rotation @ person.joint_covariances @ rotation.T,
    )
