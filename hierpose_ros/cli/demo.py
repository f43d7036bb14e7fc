"""`hierpose demo`."""

import logging
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from hierpose_ros.cli.console import InterruptGuard, show_progress
from hierpose_ros.cli.run import open_run
from hierpose_ros.config import Settings
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.networks.zoo.catalogue import DEMO_CALIBRATION, DEMO_CLIPS

logger = logging.getLogger(__name__)


def run_demo(
    input_paths: Sequence[Path], output_directory: Path | None, settings: Settings, *, overwrite: bool
) -> None:
    """Run the inputs, or the demo clips, through the ROS 2 graph if possible, and otherwise in this process."""
    if not input_paths:
        input_paths = [clip.fetch() for clip in DEMO_CLIPS]
        calibration = settings.input.calibration or str(DEMO_CALIBRATION.fetch())
        settings = Settings.from_flat(settings.to_flat() | {"input.calibration": calibration})
    output_directory = output_directory or Path("out") / f"demo-{datetime.now():%Y%m%d-%H%M%S}"
    # This also fills the model and kernel caches once, before several nodes need them concurrently.
    with open_run(input_paths, output_directory, settings, video=True, overwrite=overwrite) as run:
        source = run.session.source
        if reason := _get_graph_unavailable_reason(source):
            logger.warning("%s, so the demo runs the pipeline in one process.", reason)
            run.run_pipeline()
            return

        from hierpose_ros.nodes.bringup.local_graph import select_serverless_discovery

        select_serverless_discovery()
        from hierpose_ros.nodes.bringup.demo import run_graph

        with InterruptGuard() as guard, closing(run_graph(source, settings, run.warnings.add_message)) as results:
            run.write_results(show_progress(guard.iterate_interruptibly(results), source.frame_count, "ROS 2 graph"))


def _get_graph_unavailable_reason(source: MultiCameraSource) -> str:
    if not (find_spec("rclpy") and find_spec("hierpose_ros.msg")):
        return "ROS 2 (rclpy and hierpose_ros.msg) is not available"
    if not source.has_images:
        return "Keypoint files have no images to publish"
    return ""
