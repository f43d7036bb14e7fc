"""No run deletes or replaces a file that is not an earlier result."""

import json

import pytest
from scenes import CAMERA

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.writers.output_directory import OutputDirectory
from hierpose_ros.io.writers.results import ResultWriter
from hierpose_ros.records import Frame


def write_results(directory, *, odometry="static", overwrite=False, input_paths=(), before_finish=lambda: None):
    """Write one skipped frame. Visual `odometry` adds trajectory.tum."""
    with ResultWriter(OutputDirectory(directory, input_paths, overwrite), ["cam0"], video=False) as writer:
        writer.write_frame_set([Frame(0, CAMERA)], None)
        before_finish()
        writer.finish({"models": {}, "settings": {}, "odometry": odometry}, has_failed=False)


def list_file_names(directory):
    return {path.name for path in directory.iterdir()}


def test_overwrite_removes_listed_files_only(tmp_path):
    (tmp_path / "video.mp4").write_text("the user's")
    write_results(tmp_path, odometry="visual")
    assert "trajectory.tum" in list_file_names(tmp_path)
    with pytest.raises(HierposeError, match="--overwrite"):
        write_results(tmp_path)
    write_results(tmp_path, overwrite=True)
    assert list_file_names(tmp_path) == {"people.jsonl", "people.mcap", "summary.json", "video.mp4"}
    assert (tmp_path / "video.mp4").read_text() == "the user's"


def test_listed_file_that_the_user_replaced_is_kept(tmp_path):
    write_results(tmp_path, odometry="visual")
    (tmp_path / "trajectory.tum").write_text("ground truth")
    write_results(tmp_path, overwrite=True)
    assert (tmp_path / "trajectory.tum").read_text() == "ground truth"


@pytest.mark.parametrize("name", ["people.jsonl", "summary.json", "trajectory.tum"])
def test_unlisted_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"frames": 3}')
    with pytest.raises(HierposeError, match=f"{name} exists"):
        write_results(tmp_path, odometry="visual", overwrite=True)
    assert (tmp_path / name).read_text() == '{"frames": 3}'


def test_input_is_never_replaced(tmp_path):
    write_results(tmp_path / "out")
    (tmp_path / "link.mcap").symlink_to(tmp_path / "out/people.mcap")
    with pytest.raises(HierposeError, match="replace the input"):
        write_results(tmp_path / "out", overwrite=True, input_paths=[tmp_path / "link.mcap"])


def test_results_whose_summary_has_no_file_list_are_replaced(tmp_path):
    for name in ("people.jsonl", "trajectory.tum"):
        (tmp_path / name).write_text("earlier")
    summary = {"frames": 9, "models": {}, "settings": {}, "odometry": "visual"}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    write_results(tmp_path, odometry="visual", overwrite=True)
    assert json.loads((tmp_path / "people.jsonl").read_text())["frame"] == 0


def test_second_run_into_one_directory_is_rejected(tmp_path):
    def start_second_run():
        with pytest.raises(HierposeError, match="Another run"):
            write_results(tmp_path, overwrite=True)

    write_results(tmp_path, before_finish=start_second_run)
    assert list_file_names(tmp_path) == {"people.jsonl", "people.mcap", "summary.json"}
