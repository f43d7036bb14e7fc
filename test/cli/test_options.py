import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from hierpose_ros.cli.main import app
from hierpose_ros.cli.options import INPUT_OPTIONS, STILLS_OPTION, add_setting_options
from hierpose_ros.errors import HierposeError

SHARED_OPTIONS = (
    "--out --calibration --calibration-unit --image-size --fov --camera-height --floor --fps --topic --frames --set"
    " --camera-pitch"
)


def parse_settings(command_line):
    """Return the settings that a command with the input options receives."""
    received_settings = []
    test_app = typer.Typer()

    @test_app.command()
    @add_setting_options(**INPUT_OPTIONS, stills=STILLS_OPTION)
    def record_settings(settings):
        received_settings.append(settings)

    CliRunner().invoke(test_app, command_line, catch_exceptions=False)
    return received_settings[0]


@pytest.mark.parametrize(
    ("command", "expected_options"),
    [
        ("run", f"{SHARED_OPTIONS} --stills --smooth --video --overwrite"),
        ("convert", f"{SHARED_OPTIONS} --stills"),
        ("calibrate", f"{SHARED_OPTIONS} --stature --overwrite"),
        ("demo", f"{SHARED_OPTIONS} --overwrite"),
        ("doctor", "--set --namespace"),
    ],
)
def test_command_has_its_documented_options(command, expected_options):
    parameters = typer.main.get_command(app).commands[command].params
    options = {name for parameter in parameters for name in parameter.opts if name.startswith("--")}
    assert options == set(expected_options.split())


def test_options_become_settings():
    settings = parse_settings("--floor 0 --camera-height 1.2 --topic a=/a --topic b=/b --stills")
    assert (settings.ground.floor, settings.ground.camera_height) == (0, 1.2)
    assert (settings.input.topic, settings.input.stills) == ("a=/a,b=/b", True)
    assert not parse_settings("").input.stills


def test_set_overrides_an_option():
    assert parse_settings("--set input.fov=70 --fov 60").input.fov == 70


def test_set_without_a_value_is_rejected():
    with pytest.raises(HierposeError, match=r"input\.fov.*KEY=VALUE"):
        parse_settings("--set input.fov")


def test_parser_imports_no_heavy_library():
    script = "import sys, hierpose_ros.cli.main; print(sorted({'numpy', 'cv2', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
