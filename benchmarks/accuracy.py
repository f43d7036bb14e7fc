"""Runs the sequences of benchmarks/datasets.py and prints their scores, one table for each group.

Joint and root errors are in millimeters; distances, sigmas and camera_travel in meters; hota, pcp and drift in percent.
coverage_near, coverage_middle and coverage_far are for ranges of 0-8 m, 8-15 m and over 15 m.
"""

import argparse
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.datasets import Scores, Sequence, list_sequences
from benchmarks.running import print_header, print_row, run_pipeline
from hierpose_ros.errors import HierposeError

_COUNT_NAMES = {"switches", "false_negatives", "false_positives"}


def print_scores(
    sequences: Iterable[Sequence],
    overrides: Mapping[str, object],
    *,
    smooth: bool = False,
    output_directory: Path | None = None,
) -> None:
    """Run each sequence with `overrides` on top of its settings, and print a row of its scores.

    A group of several sequences ends with a row of their means, in which counts are summed.
    """
    for _, group in groupby(sequences, key=lambda sequence: sequence.group):
        rows: list[Scores] = []
        for sequence in group:
            result_directory = output_directory and output_directory / sequence.name
            settings = {**sequence.settings, **overrides}
            result = run_pipeline(sequence.inputs, settings, smooth=smooth, output_directory=result_directory)
            scores = sequence.score(result.lines) | {"fps": result.fps}
            if not rows:
                print_header("sequence", *scores)
            print_row(sequence.name, *_format_scores(scores))
            rows.append(scores)
        if len(rows) > 1:
            print_row("mean; counts summed", *_format_scores(_aggregate_scores(rows)))


def benchmark_defaults(data_directory: Path) -> None:
    """Score every sequence with the default settings."""
    print_scores(list_sequences(data_directory).values(), {})


PARTS = {"defaults": benchmark_defaults}


def _aggregate_scores(rows: list[Scores]) -> Scores:
    return {name: (np.sum if name in _COUNT_NAMES else np.mean)([row[name] for row in rows]) for name in rows[0]}


def _format_scores(scores: Scores) -> list[str]:
    return [f"{value:.{0 if name in _COUNT_NAMES else 1 if value >= 10 else 3}f}" for name, value in scores.items()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data_directory", metavar="DATA", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="*", help="a GROUP or a GROUP/SEQUENCE; the default is all")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="override a setting")
    parser.add_argument("--smooth", action="store_true", help="run offline, as `hierpose run --smooth` does")
    parser.add_argument("--out", metavar="DIR", type=Path, help="keep the results in DIR/GROUP/SEQUENCE")
    arguments = parser.parse_intermixed_args()

    sequences = list_sequences(arguments.data_directory.absolute())
    names = set(arguments.names)
    if unknown_names := names - {*sequences, *(sequence.group for sequence in sequences.values())}:
        parser.error(f"unknown NAME {', '.join(sorted(unknown_names))}; the sequences are {', '.join(sequences)}")
    if malformed := [assignment for assignment in arguments.set if "=" not in assignment]:
        parser.error(f"--set expects KEY=VALUE; got '{malformed[0]}'")
    selected = [sequence for sequence in sequences.values() if not names or names & {sequence.name, sequence.group}]
    overrides = dict(assignment.split("=", 1) for assignment in arguments.set)
    try:
        print_scores(selected, overrides, smooth=arguments.smooth, output_directory=arguments.out)
    except HierposeError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
