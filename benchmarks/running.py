"""Runs the pipeline as `hierpose run` does, measures CPU time, and prints Markdown tables."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from benchmarks.scores import Line, read_lines
from hierpose_ros.cli.run import open_run
from hierpose_ros.config import Settings


@dataclass(frozen=True)
class RunResult:
    """The output of one run. The times exclude loading the networks and compiling."""

    lines: list[Line]
    stage_ms: dict[str, float]
    fps: float
    cpu_time_s: float


@contextmanager
def suppress_output() -> Iterator[None]:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        yield


def run_pipeline(
    inputs: list[Path], settings: Mapping[str, object], *, smooth: bool = False, output_directory: Path | None = None
) -> RunResult:
    """Run `inputs` in this process. The result files replace those in `output_directory`, or else are discarded."""
    with TemporaryDirectory() as temporary_directory, suppress_output():
        directory = output_directory or Path(temporary_directory)
        with open_run(inputs, directory, Settings.from_flat(settings), overwrite=True) as run:
            wall_start_s = perf_counter()
            cpu_start_s = process_time()
            run.run_pipeline(smooth=smooth)
        wall_time_s = perf_counter() - wall_start_s
        cpu_time_s = process_time() - cpu_start_s
        lines = read_lines(directory)
        stage_ms = json.loads((directory / "summary.json").read_text())["stage_ms"]
    return RunResult(lines, stage_ms, len(lines) / wall_time_s, cpu_time_s)


def measure_cpu_ms[Item](function: Callable[[Item], object], items: Iterable[Item]) -> float:
    """Return the mean CPU time of `function` per item, in milliseconds."""
    items = list(items)
    start_s = process_time()
    for item in items:
        function(item)
    return 1000 * (process_time() - start_s) / len(items)


def print_header(*column_names: str) -> None:
    print("\n| " + " | ".join(column_names) + " |\n" + "|---" * len(column_names) + "|")


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
