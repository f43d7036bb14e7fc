"""The command-line options that are shorthand for settings, declared once for all commands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hierpose_ros.errors import HierposeError

if TYPE_CHECKING:
    from hierpose_ros.config import Settings

type Command = Callable[..., None]


@dataclass(frozen=True)
class SettingOption:
    setting: str
    value_type: Any
    metavar: str | None
    help: str
    is_hidden: bool = False

    def make_parameter(self, name: str) -> Parameter:
        """Return the function parameter from which Typer creates the option `--name`."""
        flag = f"--{name.replace('_', '-')}"
        option = typer.Option(flag, metavar=self.metavar, help=self.help, hidden=self.is_hidden)
        annotation = Annotated[self.value_type | None, option]  # type: ignore[name-defined]
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


INPUT_OPTIONS = {
    "calibration": SettingOption("input.calibration", Path, "FILE", "ROS, OpenCV, Kalibr, Anipose or another format."),
    "calibration_unit": SettingOption("input.calibration_unit", str, "UNIT", "Of its translations: m, cm, mm, in, ft."),
    "image_size": SettingOption("input.image_size", str, "WxH", "For keypoint files, or a calibration without a size."),
    "fov": SettingOption("input.fov", float, "DEG", "Horizontal field of view, if there is no calibration."),
    "camera_height": SettingOption("ground.camera_height", float, "M", "Height above the ground. Known for KITTI."),
    "camera_pitch": SettingOption("ground.camera_pitch", float, "DEG", "Positive looking down, if not on TF."),
    "floor": SettingOption("ground.floor", float, "Z", "The ground plane is z = Z in the calibration's world frame."),
    "fps": SettingOption("input.fps", float, "N", "Frame rate. Required if the input has no stamps."),
    "topic": SettingOption("input.topic", list[str], "NAME=TOPIC", "A camera in a bag. Repeatable."),
    "frames": SettingOption("input.frames", int, "N", "Process only the first N frames."),
}
STILLS_OPTION = SettingOption("input.stills", bool, None, "Unrelated images: publish every detection, untracked.")

_SET_PARAMETER = Parameter(
    "assignments",
    Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")],
)


def add_setting_options(**options: SettingOption) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's `settings` parameter by `options` and `--set`.

    Typer reads a command's options from its signature, and has no other way to share a group of them.
    """

    def decorate(command: Command) -> Command:
        def run_command(**arguments: Any) -> None:
            values = {option.setting: arguments.pop(name) for name, option in options.items()}
            settings = _parse_settings(values, arguments.pop(_SET_PARAMETER.name) or [])
            command(settings=settings, **arguments)

        parameters = []
        for parameter in signature(command).parameters.values():
            if parameter.name == "settings":
                parameters += [*(option.make_parameter(name) for name, option in options.items()), _SET_PARAMETER]
            else:
                parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
        run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run_command.__name__ = command.__name__
        run_command.__doc__ = command.__doc__
        return run_command

    return decorate


def _parse_settings(option_values: Mapping[str, Any], assignments: list[str]) -> "Settings":
    """Validate the options' values, by setting name, and the KEY=VALUE `assignments`, which take precedence."""
    from hierpose_ros.config import Settings

    values = {
        setting: ",".join(value) if isinstance(value, list) else str(value)
        for setting, value in option_values.items()
        if value is not None
    }
    for assignment in assignments:
        setting, separator, value = assignment.partition("=")
        if not separator:
            raise HierposeError(f"--set {assignment} has no value. Write it as KEY=VALUE.")
        values[setting.strip()] = value
    return Settings.from_flat(values)
