"""ROS 2 message classes without ROS. Nodes and bags exchange the same CDR bytes, so they share every conversion."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

type Message = Any
"""An instance of one of the typestore's classes, with the fields of its .msg file."""

_SCALAR_DEFAULTS = {"string": "", "bool": False, "float32": 0.0, "float64": 0.0}


@cache
def load_typestore() -> Typestore:
    """Return the typestore of the standard messages and those in msg/."""
    store = get_typestore(Stores.ROS2_JAZZY)
    definitions = {}
    for path in sorted(Path(__file__).with_name("msg").glob("*.msg")):
        definitions.update(get_types_from_msg(path.read_text("utf-8"), f"hierpose_ros/msg/{path.stem}"))
    store.register(definitions)
    return store


def make_message(short_type: str, /, **fields: Any) -> Message:
    """Create a message of a type such as 'geometry_msgs/Point'. Omitted fields are zero; arrays are flattened."""
    message_class, defaults, array_dtypes = _inspect_message_type(short_type.replace("/", "/msg/"))
    for name in array_dtypes.keys() & fields.keys():
        fields[name] = np.ascontiguousarray(fields[name], array_dtypes[name]).ravel()
    return message_class(**{**defaults, **fields})


def serialize_message(message: Message) -> bytes:
    return bytes(load_typestore().serialize_cdr(message, message.__msgtype__))


def deserialize_message(data: bytes, message_type: str) -> Message:
    """Decode CDR bytes of a type such as 'geometry_msgs/msg/Point'."""
    return load_typestore().deserialize_cdr(data, message_type)


@cache
def _inspect_message_type(message_type: str) -> tuple[type, dict[str, Any], dict[str, str]]:
    """Return the message class, each field's default value, and the dtype of each numeric array field."""
    defaults: dict[str, Any] = {}
    array_dtypes = {}
    for name, description in load_typestore().fielddefs[message_type][1]:
        node_type: Nodetype = description[0]
        details: Any = description[1]
        if node_type == Nodetype.BASE:
            defaults[name] = _SCALAR_DEFAULTS.get(details[0], 0)
        elif node_type == Nodetype.NAME:
            defaults[name] = make_message(details.replace("/msg/", "/"))
        else:
            (element_node_type, element_details), length = details
            if element_node_type == Nodetype.BASE and element_details[0] != "string":
                array_dtypes[name] = element_details[0]
                defaults[name] = np.zeros(length if node_type == Nodetype.ARRAY else 0, array_dtypes[name])
            else:
                defaults[name] = []
    return load_typestore().types[message_type], defaults, array_dtypes
