"""Prints the tables of docs/benchmarks.md: python -m benchmarks DATA [GROUP | GROUP.PART]..."""

import sys
from importlib import import_module
from pathlib import Path

from hierpose_ros.utils.threads import limit_library_threads

GROUPS = "accuracy", "occlusion", "lifting", "vehicle", "rig", "realtime", "interfaces", "readers"
"""Modules whose PARTS map a name to a function of the data directory."""


def main(data_directory: str = "", *requested_names: str) -> None:
    parts = {
        f"{group}.{name}": run_part
        for group in GROUPS
        for name, run_part in import_module(f"benchmarks.{group}").PARTS.items()
    }
    if not (data_directory and Path(data_directory).is_dir()) or not set(requested_names) <= {*parts, *GROUPS}:
        sys.exit(f"Expected the data directory, followed by any of: {', '.join([*GROUPS, *parts])}")
    limit_library_threads()
    for name, run_part in parts.items():
        if not requested_names or {name, name.partition(".")[0]} & set(requested_names):
            print(f"\n## {name}", flush=True)
            run_part(Path(data_directory).absolute())


if __name__ == "__main__":
    main(*sys.argv[1:])
