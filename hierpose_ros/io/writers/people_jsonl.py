"""The lines of people.jsonl, one per input frame."""

import json
from typing import Any

from hierpose_ros.records import People3D, Person3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds


def format_people_line(frame_index: int, stamp: int, people: People3D) -> str:
    return _format_line(
        frame_index,
        stamp,
        frame_id=people.frame_id,
        world_epoch=people.world_epoch,
        cameras={view.people.camera.name: _round_to_list(view.world_from_camera, 8) for view in people.views},
        ground=None if people.ground is None else _round_to_list(people.ground.coefficients, 6),
        people=[_person_to_dict(person, people.get_joint_visibility(person)) for person in people.people],
    )


def format_skipped_line(frame_index: int, stamp: int, frame_id: str, world_epoch: int) -> str:
    return _format_line(
        frame_index, stamp, frame_id=frame_id, world_epoch=world_epoch, cameras={}, ground=None, people=[], skipped=True
    )


def _format_line(frame_index: int, stamp: int, **fields: Any) -> str:
    return json.dumps({"frame": frame_index, "stamp": to_seconds(stamp), **fields}, allow_nan=False) + "\n"


def _person_to_dict(person: Person3D, is_joint_visible: Array) -> dict[str, Any]:
    return {
        "id": person.id,
        "confidence": round(person.confidence, 3),
        "observed": person.observed,
        "position": _round_to_list(person.position),
        "position_covariance": _round_to_list(person.position_covariance, 8),
        "velocity": _round_to_list(person.velocity),
        "velocity_covariance": _round_to_list(person.velocity_covariance, 8),
        "heading": round(person.heading, 4),
        "height": round(person.height, 3),
        "joints": _round_to_list(person.joints),
        "joint_sigma": _round_to_list(person.joint_sigma),
        "joint_visible": is_joint_visible.tolist(),
        "boxes": {name: _round_to_list(box, 1) for name, box in person.boxes.items()},
    }


def _round_to_list(values: Array, decimals: int = 4) -> list[Any]:
    return (values.round(decimals) + 0.0).tolist()  # Adding 0.0 turns -0.0 into 0.0.
