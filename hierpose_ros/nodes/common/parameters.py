"""The settings as a node's ROS parameters."""

from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from hierpose_ros.config import Settings, get_bounds, iterate_settings
from hierpose_ros.errors import HierposeError

BUILT_IN_PARAMETERS = ("use_sim_time", "qos_overrides", "start_type_description_service")
MAX_INTEGER_PARAMETER = 2**63 - 1


def declare_settings(node: Node) -> Settings:
    """Validate the node's parameter overrides, and declare every setting, read-only, with its description and range."""
    overrides: dict[str, Any] = node.get_parameters_by_prefix("")
    settings = Settings.from_flat(
        {name: parameter.value for name, parameter in overrides.items() if not name.startswith(BUILT_IN_PARAMETERS)}
    )
    if settings.input.stills:
        raise HierposeError("input.stills is true, but the nodes always track over time. Use `hierpose run --stills`.")
    values = settings.to_flat()
    for name, field in iterate_settings():
        if node.has_parameter(name):
            node.undeclare_parameter(name)
        value = values[name]
        if isinstance(value, tuple):
            value = list(value) or None  # ROS cannot infer the type of an empty array.
        node.declare_parameter(name, value, _make_descriptor(field, value), ignore_override=True)
    return settings


def _make_descriptor(field: FieldInfo, value: Any) -> ParameterDescriptor:
    # Only a dynamically typed parameter may be unset.
    descriptor = ParameterDescriptor(description=field.description, dynamic_typing=value is None, read_only=True)
    descriptor.type = Parameter.Type.from_parameter_value(value).value
    lower, upper = get_bounds(field)
    if lower is not None and field.annotation in (int, int | None):
        descriptor.integer_range = [IntegerRange(from_value=int(lower), to_value=int(upper or MAX_INTEGER_PARAMETER))]
    elif lower is not None and upper is not None:
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(lower), to_value=float(upper))]
    return descriptor
