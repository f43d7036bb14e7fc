"""The `hierpose` command line. Each command imports its implementation when it runs, so that --help is fast."""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hierpose_ros.cli.options import INPUT_OPTIONS, STILLS_OPTION, add_setting_options
from hierpose_ros.errors import EXIT_STATUS_BAD_INPUT, HierposeError

app = typer.Typer(
    help="Metric, tracked 3D skeletons from ordinary cameras.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_INPUT_HELP = (
    "A KITTI, ETH or MOTChallenge sequence, a directory of images or of OpenPose files, a video, or a bag. "
    "Several inputs are the cameras of a fixed rig."
)
# Typer evaluates annotations at run time, so these cannot be `type` aliases or names imported for type checking only.
InputPaths = Annotated[list[Path], typer.Argument(metavar="INPUT", help=_INPUT_HELP)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
ParsedSettings = Any  # A config.Settings. Importing that module would load pydantic for --help.

_CALIBRATE_OPTIONS = INPUT_OPTIONS | {
    "camera_height": replace(INPUT_OPTIONS["camera_height"], help="Height of the first camera, for the metric scale."),
    "floor": replace(INPUT_OPTIONS["floor"], is_hidden=True),  # Accepted and ignored: the floor is estimated.
}


@app.command()
@add_setting_options(**INPUT_OPTIONS, stills=STILLS_OPTION)
def run(
    inputs: InputPaths,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")],
    settings: ParsedSettings,
    smooth: Annotated[bool, typer.Option("--smooth", help="Offline smoothing: also use later frames.")] = False,
    video: Annotated[bool, typer.Option("--video", help="Also write video.mp4.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Run the whole pipeline in one process. Needs no ROS."""
    from hierpose_ros.cli.run import open_run

    with open_run(inputs, out, settings, video=video, overwrite=overwrite) as prepared_run:
        prepared_run.run_pipeline(smooth=smooth)


@app.command()
@add_setting_options(**INPUT_OPTIONS, stills=STILLS_OPTION)
def convert(
    inputs: InputPaths,
    out: Annotated[Path, typer.Option(metavar="BAG", help="The directory of the new bag.")],
    settings: ParsedSettings,
) -> None:
    """Write a ROS 2 bag of images, CameraInfo and static TF with the camera's height."""
    from hierpose_ros.cli.convert import convert_to_bag

    convert_to_bag(inputs, out, settings)


@app.command()
@add_setting_options(**_CALIBRATE_OPTIONS)
def calibrate(
    inputs: InputPaths,
    out: Annotated[Path, typer.Option(metavar="RIG.toml", help="The new calibration file.")],
    settings: ParsedSettings,
    stature: Annotated[
        float | None,
        typer.Option(metavar="M", min=0.5, max=2.5, help="Mean stature of the people, for the metric scale."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Estimate a fixed rig's camera poses, time offsets, floor and scale from people walking."""
    from hierpose_ros.cli.calibrate import run_calibration

    run_calibration(inputs, out, settings, stature, overwrite=overwrite)


@app.command()
@add_setting_options()
def doctor(
    settings: ParsedSettings,
    namespace: Annotated[str, typer.Option(metavar="NAME", help="The namespace of the graph to check.")] = "hierpose",
) -> None:
    """Check the installation and any running graph. The exit status is 1 if a check fails."""
    from hierpose_ros.cli.doctor import run_checks

    raise typer.Exit(0 if run_checks(settings, namespace) else 1)


@app.command()
@add_setting_options(**INPUT_OPTIONS)
def demo(
    *,
    inputs: Annotated[list[Path] | None, typer.Argument(metavar="[INPUT]", help="By default, the demo clip.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a new directory in out/.")] = None,
    settings: ParsedSettings,
    overwrite: Overwrite = False,
) -> None:
    """Play a clip through the ROS 2 nodes, and write the results with a video."""
    from hierpose_ros.cli.demo import run_demo

    run_demo(inputs or [], out, settings, overwrite=overwrite)


@app.command()
def models(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Fetch these, and print their paths. `auto` repeats the selection."),
    ] = None,
) -> None:
    """List, fetch or locate the networks."""
    from hierpose_ros.cli.models import fetch_model, list_models

    for name in names or ():
        fetch_model(name)
    if not names:
        list_models()


def main() -> None:
    from hierpose_ros.cli.console import ConsoleLogHandler

    logger = logging.getLogger("hierpose_ros")
    logger.addHandler(ConsoleLogHandler())
    logger.setLevel(logging.INFO)
    try:
        app()
    except (HierposeError, OSError) as error:
        logger.error("hierpose: %s", error)
        sys.exit(EXIT_STATUS_BAD_INPUT)
