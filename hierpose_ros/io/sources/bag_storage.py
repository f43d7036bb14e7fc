"""Opens a ROS 1 or ROS 2 bag: through its index, or sequentially if the recording was truncated."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags import rosbag1, rosbag2

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources.bag_recovery import is_ros1_bag, list_storage_files, recover_messages
from hierpose_ros.io.sources.bag_types import DESERIALIZATION_ERRORS, deserialize_bag_message
from hierpose_ros.messages.typestore import Message

_CORRUPTION_ERRORS = (rosbag1.ReaderError, rosbag2.ReaderError, sqlite3.DatabaseError, UnicodeError)


@dataclass(frozen=True)
class Bag:
    message_types: dict[str, str]
    """By topic."""
    message_counts: dict[str, int]
    """By topic."""
    read_messages: Callable[[Collection[str]], Iterator[tuple[int, Message]]]
    """Yields (log time in nanoseconds, message) for the given topics."""
    is_truncated: bool = False
    _first_messages: dict[str, Message | None] = field(default_factory=dict)

    def get_topics(self, *message_types: str) -> list[str]:
        """Return the sorted topics that have one of `message_types`."""
        return sorted(topic for topic, message_type in self.message_types.items() if message_type in message_types)

    def read_first_message(self, topic: str) -> Message | None:
        if topic not in self._first_messages:
            self._first_messages[topic] = next((message for _, message in self.read_messages({topic})), None)
        return self._first_messages[topic]


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").exists() or bool(list_storage_files(path))


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open the bag at the absolute `path` for the duration of the context."""
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(TemporaryDirectory()))
        try:
            reader = rosbag1.Reader(path) if is_ros1_bag(path) else rosbag2.Reader(path)
            stack.enter_context(reader)
            bag = _open_indexed_bag(path, reader)
        except (*_CORRUPTION_ERRORS, FileNotFoundError) as error:
            bag = _open_truncated_bag(path, temporary_directory, str(error))
        yield bag


def _deserialize_message(path: Path, data: bytes, message_type: str, *, is_ros1: bool) -> Message:
    try:
        return deserialize_bag_message(data, message_type, is_ros1=is_ros1)
    except DESERIALIZATION_ERRORS as error:
        raise HierposeError(f"{path} has a corrupt {message_type}: {error} Copy the bag again.") from None


def _open_indexed_bag(path: Path, reader: rosbag1.Reader | rosbag2.Reader) -> Bag:
    is_ros1 = is_ros1_bag(path)

    def read_messages(topics: Collection[str]) -> Iterator[tuple[int, Message]]:
        try:
            if connections := [connection for connection in reader.connections if connection.topic in topics]:
                for connection, log_time_ns, data in reader.messages(connections):
                    yield log_time_ns, _deserialize_message(path, data, connection.msgtype, is_ros1=is_ros1)
        except _CORRUPTION_ERRORS as error:
            raise HierposeError(f"{path} has a corrupt message: {error} Copy the bag again.") from None

    message_types = {connection.topic: connection.msgtype for connection in reader.connections}
    return Bag(message_types, {topic: info.msgcount for topic, info in reader.topics.items()}, read_messages)


def _open_truncated_bag(path: Path, temporary_directory: Path, reader_error: str) -> Bag:
    is_ros1 = is_ros1_bag(path)

    def read_messages(topics: Collection[str]) -> Iterator[tuple[int, Message]]:
        for topic, message_type, log_time_ns, data in recover_messages(path, temporary_directory):
            if topic in topics:
                yield log_time_ns, _deserialize_message(path, data, message_type, is_ros1=is_ros1)

    counts = Counter((message.topic, message.message_type) for message in recover_messages(path, temporary_directory))
    if not counts:
        raise HierposeError(f"{path} cannot be read as a bag, and contains no complete message: {reader_error}")
    message_counts = {topic: count for (topic, _), count in counts.items()}
    return Bag(dict(counts.keys()), message_counts, read_messages, is_truncated=True)
