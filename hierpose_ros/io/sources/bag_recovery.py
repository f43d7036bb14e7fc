"""Sequential, read-only recovery of a bag that has no index: every message up to the first invalid record."""

import bz2
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from io import SEEK_CUR, BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader

from hierpose_ros.io.files import list_files

_ROS2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ROS1_SUFFIXES = (".bag", ".bag.active")
_TRUNCATION_ERRORS = (
    McapError,
    sqlite3.DatabaseError,
    struct.error,
    zstandard.ZstdError,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,
)
_ROS1_OP_MESSAGE = b"\x02"
_ROS1_OP_CHUNK = b"\x05"
_ROS1_OP_CONNECTION = b"\x07"
_ROS1_DECOMPRESSORS = {b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}


class RecoveredMessage(NamedTuple):
    topic: str
    message_type: str
    log_time_ns: int
    data: bytes


def list_storage_files(path: Path) -> list[Path]:
    """Return the storage files of a ROS 2 bag directory, `path` itself if it is a bag file, or an empty list."""
    if path.is_dir():
        files = list_files(path, (".mcap", ".db3", ".zstd"))
        return [file for file in files if file.name.lower().endswith(_ROS2_SUFFIXES)]
    return [path] if path.name.lower().endswith(_ROS2_SUFFIXES + _ROS1_SUFFIXES) else []


def is_ros1_bag(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(_ROS1_SUFFIXES)


def recover_messages(path: Path, temporary_directory: Path) -> Iterator[RecoveredMessage]:
    """Yield the complete messages in file order. Compressed files are decompressed into `temporary_directory`."""
    for file in list_storage_files(path):
        with suppress(*_TRUNCATION_ERRORS):
            file = _decompress_file(file, temporary_directory) if file.suffix == ".zstd" else file
            read_messages = {".mcap": _read_mcap, ".db3": _read_sqlite}.get(file.suffix.lower(), _read_ros1_bag)
            yield from read_messages(file)


def _decompress_file(file: Path, output_directory: Path) -> Path:
    output_path = output_directory / file.stem
    if not output_path.exists():
        with zstandard.open(file, "rb") as source, output_path.open("wb") as destination:
            shutil.copyfileobj(source, destination)
    return output_path


def _read_mcap(file: Path) -> Iterator[RecoveredMessage]:
    with file.open("rb") as stream:
        reader = NonSeekingReader(stream, validate_crcs=True)
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            yield RecoveredMessage(channel.topic, schema.name if schema else "", message.log_time, message.data)


def _read_sqlite(file: Path) -> Iterator[RecoveredMessage]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
        # This pragma makes SQLite accept a file that is shorter than its header states.
        database.execute("PRAGMA writable_schema = ON")
        topic_rows = database.execute("SELECT id, name, type FROM topics")
        connections = {topic_id: (topic, message_type) for topic_id, topic, message_type in topic_rows}
        message_rows = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id")
        for topic_id, log_time_ns, data in message_rows:
            yield RecoveredMessage(*connections[topic_id], log_time_ns, data)


def _read_ros1_bag(file: Path) -> Iterator[RecoveredMessage]:
    connections = {}
    with file.open("rb") as stream:
        stream.readline()  # The version line.
        for header, data in _read_ros1_records(stream):
            if header[b"op"] == _ROS1_OP_CONNECTION:
                message_type = _parse_ros1_header(data)[b"type"].decode().replace("/", "/msg/")
                connections[header[b"conn"]] = (header[b"topic"].decode(), message_type)
            elif header[b"op"] == _ROS1_OP_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                log_time_ns = seconds * 1_000_000_000 + nanoseconds
                yield RecoveredMessage(*connections[header[b"conn"]], log_time_ns, data)


def _read_ros1_records(stream: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """Yield (header, data) of every record, including the records inside chunks."""
    while stream.read(1):
        stream.seek(-1, SEEK_CUR)
        header = _parse_ros1_header(_read_length_prefixed(stream))
        if header[b"op"] != _ROS1_OP_CHUNK:
            yield header, _read_length_prefixed(stream)
        elif decompress := _ROS1_DECOMPRESSORS.get(header[b"compression"]):
            yield from _read_ros1_records(BytesIO(decompress(_read_length_prefixed(stream))))
        else:
            # Skip the length of an uncompressed chunk: the recorder never wrote that of the last one.
            stream.seek(4, SEEK_CUR)


def _parse_ros1_header(data: bytes) -> dict[bytes, bytes]:
    stream = BytesIO(data)
    fields = {}
    while stream.tell() < len(data):
        name, _, value = _read_length_prefixed(stream).partition(b"=")
        fields[name] = value
    return fields


def _read_length_prefixed(stream: BinaryIO) -> bytes:
    (length,) = struct.unpack("<I", stream.read(4))
    data = stream.read(length)
    if len(data) < length:
        raise EOFError
    return data
