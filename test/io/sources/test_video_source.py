import struct
from contextlib import closing

import av
import numpy as np
import pytest
from source_helpers import encode_numbered_video, get_image_numbers, get_stamps, open_source

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.writers.video import VideoWriter


def write_video(path, image, stamps):
    with closing(VideoWriter(path)) as writer:
        for stamp in stamps:
            writer.write(image, stamp)
    return path


def pack_track_matrix(*first_two_rows):
    """Return the fixed-point display matrix of a QuickTime track header."""
    return struct.pack(">9i", *(2**16 * value for value in first_two_rows), 0, 0, 2**30)


def test_variable_rate_stamps_are_preserved(tmp_path):
    stamps = [0, 40_000_000, 140_000_000, 160_000_000]
    path = write_video(tmp_path / "clip.mp4", np.zeros((75, 101, 3), np.uint8), stamps)
    assert get_stamps(open_source(path, fov=60)) == stamps


@pytest.mark.parametrize(
    ("matrix", "transform_image"),
    [
        ((0, 1, 0, -1, 0, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 0, 1, 0, 0), np.rot90),
        ((-1, 0, 0, 0, -1, 0), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 0, 1, 0), np.fliplr),
    ],
    ids=["clockwise", "counterclockwise", "upside down", "mirrored"],
)
def test_display_matrix_is_applied(tmp_path, matrix, transform_image):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255
    path = write_video(tmp_path / "IMG 1.MOV", image, [0])
    identity = pack_track_matrix(1, 0, 0, 0, 1, 0)
    path.write_bytes(pack_track_matrix(*matrix).join(path.read_bytes().rsplit(identity, 1)))
    assert np.allclose(open_source(path, fov=60).first_frame.image, transform_image(image), atol=40)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts", ".h264"])
def test_reordered_frames_are_in_presentation_order(tmp_path, suffix, caplog):
    path = encode_numbered_video(tmp_path / f"clip{suffix}", "libx264", 20)
    assert get_image_numbers(open_source(path, fov=60, fps=25)) == list(range(20))
    assert not caplog.text
    if suffix != ".h264":
        assert set(np.diff(get_stamps(open_source(path, fov=60)))) == {40_000_000}


def test_frames_after_damage_keep_their_stamps(tmp_path, caplog):
    path = encode_numbered_video(tmp_path / "clip.mp4", "libx264", 60)
    with av.open(str(path)) as container:
        keyframe_positions = [packet.pos for packet in container.demux() if packet.is_keyframe]
    content = bytearray(path.read_bytes())
    start, end = keyframe_positions[1], keyframe_positions[5]
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    source = open_source(path, fov=60)
    assert get_stamps(source) == [index * 40_000_000 for index in range(60)]
    numbers = get_image_numbers(source)
    assert numbers[:8] + numbers[10:] == [*range(8), *[None] * 40, *range(50, 60)]
    assert "frames 8 to 49" in caplog.text


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_truncated_video_raises_after_its_last_frame(tmp_path, suffix):
    path = encode_numbered_video(tmp_path / f"clip{suffix}", "libx264", 40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    assert get_image_numbers(open_source(path, fov=60, frames=20)) == list(range(20))
    with pytest.raises(HierposeError, match=r"is truncated.*--frames 2\d"):
        list(open_source(path, fov=60))


def test_video_without_its_index_is_reported_as_truncated(tmp_path):
    path = encode_numbered_video(tmp_path / "clip.mov", "libx264", 10)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(HierposeError, match="truncated"):
        open_source(path, fov=60)
