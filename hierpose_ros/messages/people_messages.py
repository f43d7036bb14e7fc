"""Conversions between records and the messages in msg/. Nothing is rounded, so a round trip is lossless."""

from dataclasses import replace

import numpy as np

from hierpose_ros.body.skeleton import JOINT_COUNT
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.messages.camera_messages import camera_from_msg, camera_to_msg
from hierpose_ros.messages.common_messages import (
    get_frame_id,
    get_stamp,
    make_header,
    point_to_msg,
    pose_from_msg,
    pose_to_msg,
    vector_from_msg,
    vector_to_msg,
)
from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.pose2d.detections import split_keypoints
from hierpose_ros.records import (
    CameraMotion,
    Feet,
    Ground,
    Mounting,
    People2D,
    People3D,
    Person2D,
    Person3D,
    RoadPoints,
    View,
)

_ASSUMED_UP_LENGTH = 0.5  # Of CameraMotion.mounting_up, which has no other field for `Mounting.is_tilt_known`.


def people_2d_to_msg(record: People2D) -> Message:
    return make_message(
        "hierpose_ros/PoseArray2D",
        header=make_header(record.stamp, record.camera.frame),
        camera_name=record.camera.name,
        camera_info=camera_to_msg(record.camera, record.stamp),
        people=[make_message("hierpose_ros/Pose2D", **vars(person)) for person in record.people],
    )


def people_2d_from_msg(message: Message) -> People2D:
    """Convert a PoseArray2D. The last entry of a repeated id wins; non-finite boxes and confidences are dropped."""
    camera = camera_from_msg(message.camera_info)
    if camera is None:
        raise HierposeError("PoseArray2D.camera_info has K = 0. Set it to the camera's calibration.")
    people = tuple({person.id: _person_2d_from_msg(person) for person in message.people}.values())
    people = tuple(person for person in people if np.isfinite([*person.box, person.confidence]).all())
    return People2D(get_stamp(message), replace(camera, name=message.camera_name, frame=get_frame_id(message)), people)


def _person_2d_from_msg(person: Message) -> Person2D:
    """Convert a Pose2D. Keypoints after the COCO joints are ignored, and a non-finite keypoint gets the score zero."""
    if len(person.keypoints) < 2 * JOINT_COUNT or len(person.scores) < JOINT_COUNT:
        raise HierposeError(
            f"A Pose2D has {len(person.scores)} keypoints. Its first {JOINT_COUNT} must be the COCO joints."
        )
    keypoints = person.keypoints[: 2 * JOINT_COUNT].reshape(JOINT_COUNT, 2)
    scores = person.scores[:JOINT_COUNT]
    if scores.any() or not np.isfinite(keypoints).all():
        (keypoints,), (scores,) = split_keypoints(np.column_stack([keypoints, scores])[None])
    clothing = np.nan_to_num(person.clothing)
    return Person2D(
        person.id, person.confidence, person.observed, person.box, keypoints, scores, clothing, person.depth_rank
    )


def people_3d_to_msg(record: People3D) -> Message:
    ground = record.ground or Plane(np.zeros(4), np.zeros((4, 4)))
    views = [
        make_message(
            "hierpose_ros/CameraView",
            pose=pose_to_msg(view.world_from_camera),
            detections=people_2d_to_msg(view.people),
        )
        for view in record.views
    ]
    return make_message(
        "hierpose_ros/PoseArray3D",
        header=make_header(record.stamp, record.frame_id),
        people=[_person_3d_to_msg(person) for person in record.people],
        views=views,
        has_ground=record.ground is not None,
        ground=ground.coefficients,
        ground_covariance=ground.covariance,
    )


def _person_3d_to_msg(person: Person3D) -> Message:
    converted_fields = {
        "position": point_to_msg(person.position),
        "velocity": vector_to_msg(person.velocity),
        "boxes": [make_message("hierpose_ros/CameraBox", camera=name, box=box) for name, box in person.boxes.items()],
    }
    return make_message("hierpose_ros/Pose3D", **{**vars(person), **converted_fields}, joint_sigma=person.joint_sigma)


def people_3d_from_msg(message: Message) -> People3D:
    people = tuple(
        Person3D(
            id=person.id,
            confidence=person.confidence,
            observed=person.observed,
            position=vector_from_msg(person.position),
            position_covariance=person.position_covariance.reshape(3, 3),
            velocity=vector_from_msg(person.velocity),
            velocity_covariance=person.velocity_covariance.reshape(3, 3),
            heading=person.heading,
            height=person.height,
            joints=person.joints.reshape(-1, 3),
            joint_covariances=person.joint_covariances.reshape(-1, 3, 3),
            boxes={box.camera: box.box for box in person.boxes},
        )
        for person in message.people
    )
    views = tuple(View(pose_from_msg(view.pose), people_2d_from_msg(view.detections)) for view in message.views)
    ground = Plane(message.ground, message.ground_covariance.reshape(4, 4)) if message.has_ground else None
    return People3D(get_stamp(message), get_frame_id(message), people, views, ground)


def ground_to_msg(record: Ground) -> Message:
    return make_message(
        "hierpose_ros/GroundPlane",
        header=make_header(record.stamp, record.camera_frame),
        coefficients=record.plane.coefficients,
        covariance=record.plane.covariance,
        scale_source=record.scale_source,
        metres_per_unit=record.metres_per_unit or 0.0,
        unit_epoch=record.unit_epoch,
    )


def ground_from_msg(message: Message) -> Ground:
    plane = Plane(message.coefficients, message.covariance.reshape(4, 4))
    return Ground(
        get_stamp(message),
        get_frame_id(message),
        plane,
        message.scale_source,
        message.metres_per_unit or None,
        message.unit_epoch,
    )


def camera_motion_to_msg(record: CameraMotion) -> Message:
    return make_message(
        "hierpose_ros/CameraMotion",
        header=make_header(record.stamp, record.camera_frame),
        world_frame=record.world_frame,
        world_from_camera=record.world_from_camera,
        covariance=record.covariance,
        world_epoch=record.world_epoch,
        mounting_up=vector_to_msg(record.mounting.up * (1.0 if record.mounting.is_tilt_known else _ASSUMED_UP_LENGTH)),
        mounting_height=record.mounting.height or 0.0,
        unit_epoch=record.unit_epoch,
        road_rays=record.road.rays,
        road_inverse_depths=record.road.inverse_depths,
        road_sigmas=record.road.sigmas,
    )


def camera_motion_from_msg(message: Message) -> CameraMotion:
    up = vector_from_msg(message.mounting_up)
    is_tilt_known = not np.isclose(np.linalg.norm(up), _ASSUMED_UP_LENGTH)
    return CameraMotion(
        stamp=get_stamp(message),
        camera_frame=get_frame_id(message),
        world_frame=message.world_frame,
        world_from_camera=message.world_from_camera.reshape(4, 4),
        world_epoch=message.world_epoch,
        covariance=message.covariance.reshape(6, 6),
        mounting=Mounting(
            up if is_tilt_known else up / _ASSUMED_UP_LENGTH, message.mounting_height or None, is_tilt_known
        ),
        unit_epoch=message.unit_epoch,
        road=RoadPoints(message.road_rays.reshape(-1, 3), message.road_inverse_depths, message.road_sigmas),
    )


def feet_to_msg(record: Feet) -> Message:
    arrays = {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}
    return make_message("hierpose_ros/Feet", header=make_header(record.stamp, record.camera_frame), **arrays)


def feet_from_msg(message: Message) -> Feet:
    return Feet(
        stamp=get_stamp(message),
        camera_frame=get_frame_id(message),
        ids=message.ids,
        contacts=message.contacts.reshape(-1, 3),
        range_sigmas=message.range_sigmas,
        height_sigmas=message.height_sigmas,
        ups=message.ups.reshape(-1, 3),
        up_sigmas=message.up_sigmas,
    )
