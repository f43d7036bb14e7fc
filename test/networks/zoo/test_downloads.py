import hashlib
import zipfile
from unittest.mock import Mock

import pytest

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.zoo.downloads import Download


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HIERPOSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def make_origin(path):
    return Mock(download_into=Mock(return_value=path))


def test_checksum_mismatch_leaves_the_cache_empty(cache_directory, tmp_path):
    (tmp_path / "file").write_bytes(b"corrupted")
    with pytest.raises(ModelUnavailableError, match="SHA-256"):
        Download("model.onnx", make_origin(tmp_path / "file"), sha256="0" * 64).fetch()
    assert list(cache_directory.iterdir()) == []


def test_nested_archive_member_is_downloaded_once(cache_directory, tmp_path):
    with zipfile.ZipFile(tmp_path / "sdk.zip", "w") as archive:
        archive.writestr("2023/rtmpose/end2end.onnx", b"weights")
    origin = make_origin(tmp_path / "sdk.zip")
    download = Download("model.onnx", origin, hashlib.sha256(b"weights").hexdigest(), member="end2end.onnx")
    assert download.fetch() == download.fetch() == cache_directory / "model.onnx"
    assert download.path.read_bytes() == b"weights"
    origin.download_into.assert_called_once()
