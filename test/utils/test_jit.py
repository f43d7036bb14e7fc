"""The kernel cache, on a generated package whose kernel depends on three other modules."""

import importlib
import sys

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "GAIN = 2\n",
    "unrelated.py": "OFFSET = 1\n",
    "maths/__init__.py": "",
    "maths/offsets.py": "OFFSET = 100\n",
    "maths/callee.py": (
        "from hierpose_ros.utils.jit import compile_kernel\n"
        "from ..constants import GAIN\n"
        "@compile_kernel\n"
        "def scale_value(value):\n"
        "    return GAIN * value\n"
    ),
    "caller.py": (
        "from hierpose_ros.utils.jit import compile_kernel\n"
        "from sample.maths import offsets\n"
        "from sample.maths.callee import scale_value\n"
        "@compile_kernel\n"
        "def transform_value(value):\n"
        "    return scale_value(value) + offsets.OFFSET\n"
    ),
}


@pytest.fixture(params=["regular_install", "symlink_install"])
def source_directory(request, tmp_path, monkeypatch):
    """Write the package `sample`, and make it importable directly or through one symbolic link per file."""
    directory = tmp_path / "src/sample"
    for name, source in SOURCES.items():
        path = directory / name
        link = tmp_path / "install/sample" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
        link.symlink_to(path)
    monkeypatch.syspath_prepend(tmp_path / ("src" if request.param == "regular_install" else "install"))
    # Python's bytecode cache would miss an edit of the same size within one second.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    return directory


def call_kernel():
    """Import the package afresh. Return transform_value(10), and whether the kernel came from the cache."""
    kernel = importlib.import_module("sample.caller").transform_value
    try:
        return kernel(10), bool(kernel.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
            del sys.modules[name]


def edit_file(path, old_text, new_text):
    path.write_text(path.read_text().replace(old_text, new_text))


def test_editing_an_unrelated_module_keeps_the_cached_kernel(source_directory):
    assert call_kernel() == (120, False)
    edit_file(source_directory / "unrelated.py", "1", "2")
    assert call_kernel() == (120, True)


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected"),
    [
        ("maths/callee.py", "GAIN * value", "GAIN + value", 112),
        ("maths/offsets.py", "100", "200", 220),
        ("constants.py", "2", "3", 130),
    ],
    ids=["callee", "module_attribute", "transitive_constant"],
)
def test_editing_a_dependency_recompiles_the_kernel(source_directory, file_name, old_text, new_text, expected):
    assert call_kernel() == (120, False)
    edit_file(source_directory / file_name, old_text, new_text)
    assert call_kernel() == (expected, False)
    assert call_kernel() == (expected, True)


def test_recompiling_removes_the_stale_cache_files(source_directory, tmp_path):
    call_kernel()
    stale_paths = set(tmp_path.rglob("*.nb[ic]"))
    edit_file(source_directory / "constants.py", "2", "3")
    call_kernel()
    current_paths = set(tmp_path.rglob("*.nb[ic]"))
    assert len(current_paths) == len(stale_paths) == 4
    assert current_paths.isdisjoint(stale_paths)
