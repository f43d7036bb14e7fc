"""A TF buffer without ROS dependencies, shared by live nodes and bag readers. Stamps are integer nanoseconds."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hierpose_ros.geometry.transforms import interpolate_transforms, invert_transform
from hierpose_ros.utils.arrays import Array

FIXED_FRAMES = ("world", "map")
_CACHE_DURATION_NS = 10_000_000_000  # tf2's default.
_MAX_EXTRAPOLATION_NS = 300_000_000  # A few camera frames.
_MAX_REORDERING_NS = 1_000_000_000  # An older stamp than this means that the clock has jumped back.


@dataclass(frozen=True)
class StampedTransform:
    """One edge of the TF tree at one time."""

    parent: str
    child: str
    parent_from_child: Array
    stamp: int | None = None
    """None for a static transform."""


class TransformBuffer:
    """The recent history of a TF tree, with interpolated lookups between any two connected frames."""

    def __init__(self) -> None:
        self._histories: dict[str, list[StampedTransform]] = {}
        """By child frame, sorted by stamp. A static transform is the only entry of its history."""

    def add_transforms(self, transforms: Iterable[StampedTransform]) -> None:
        """Insert `transforms`, which may be out of order, and evict entries older than the cache duration."""
        for transform in transforms:
            history = self._histories.setdefault(transform.child, [])
            if transform.stamp is None or (history and not _continues_history(history, transform)):
                history.clear()
            insort(history, transform, key=_get_stamp)
            del history[: bisect_left(history, _get_stamp(history[-1]) - _CACHE_DURATION_NS, key=_get_stamp)]

    def clear_dynamic_transforms(self) -> None:
        """Remove all transforms except the static ones."""
        self._histories = {child: history for child, history in self._histories.items() if history[0].stamp is None}

    def get_path_to_root(self, frame: str) -> list[str]:
        """Return `frame` and its ancestors, ending at the root, or before the first repeat if TF has a cycle."""
        path = [frame]
        while path[-1] in self._histories and (parent := self._histories[path[-1]][-1].parent) not in path:
            path.append(parent)
        return path

    def are_connected(self, first: str, second: str) -> bool:
        """Return whether the two frames are in the same tree."""
        return self.get_path_to_root(first)[-1] == self.get_path_to_root(second)[-1]

    def is_up_to_date(self, target: str, source: str, stamp: int) -> bool:
        """Return whether every transform between the two frames is static or has been received up to `stamp`."""
        paths = self._get_paths_to_common_ancestor(target, source)
        latest_stamps = [self._histories[child][-1].stamp for path in paths for child in path]
        return self.are_connected(target, source) and all(latest is None or latest >= stamp for latest in latest_stamps)

    def lookup_transform(self, target: str, source: str, stamp: int) -> Array | None:
        """Return `target_from_source` at `stamp`; None if the frames are disconnected or `stamp` is out of range."""
        if not self.are_connected(target, source):
            return None
        ancestor_from_frames = []
        for path in self._get_paths_to_common_ancestor(target, source):
            ancestor_from_frame = np.eye(4)
            for child in path:
                if (parent_from_child := _interpolate_history(self._histories[child], stamp)) is None:
                    return None
                ancestor_from_frame = parent_from_child @ ancestor_from_frame
            ancestor_from_frames.append(ancestor_from_frame)
        ancestor_from_target, ancestor_from_source = ancestor_from_frames
        return invert_transform(ancestor_from_target) @ ancestor_from_source

    def compute_root_transform(
        self, world: str, frame: str, world_from_frame: Array, stamp: int
    ) -> StampedTransform | None:
        """Return the transform from `world` to the root of `frame`'s tree that gives `frame` the requested pose.

        Attaching the root, rather than `frame`, gives no frame a second parent. Returns None if the tree has no
        transform from the root to `frame` at `stamp`.
        """
        root = self.get_path_to_root(frame)[-1]
        frame_from_root = self.lookup_transform(frame, root, stamp)
        if frame_from_root is None:
            return None
        return StampedTransform(world, root, world_from_frame @ frame_from_root, stamp)

    def _get_paths_to_common_ancestor(self, first: str, second: str) -> tuple[list[str], list[str]]:
        """Return the paths from both frames up to their lowest common ancestor, which is excluded."""
        first_path = self.get_path_to_root(first)[:-1]
        second_path = self.get_path_to_root(second)[:-1]
        return (
            [frame for frame in first_path if frame not in second_path],
            [frame for frame in second_path if frame not in first_path],
        )


def _get_stamp(transform: StampedTransform) -> int:
    return transform.stamp or 0


def _continues_history(history: list[StampedTransform], transform: StampedTransform) -> bool:
    """Return False after a static transform, a change of parent, or a backward time jump such as a looping bag's."""
    latest = history[-1]
    return (
        latest.stamp is not None
        and latest.parent == transform.parent
        and _get_stamp(transform) > latest.stamp - _MAX_REORDERING_NS
    )


def _interpolate_history(history: list[StampedTransform], stamp: int) -> Array | None:
    """Return `parent_from_child` at `stamp`; None if that needs more than _MAX_EXTRAPOLATION_NS of extrapolation."""
    if history[0].stamp is None:
        return history[0].parent_from_child
    if not _get_stamp(history[0]) - _MAX_EXTRAPOLATION_NS <= stamp <= _get_stamp(history[-1]) + _MAX_EXTRAPOLATION_NS:
        return None
    index = min(bisect_left(history, stamp, key=_get_stamp), len(history) - 1)
    before = history[max(index - 1, 0)]
    after = history[index]
    interval_ns = _get_stamp(after) - _get_stamp(before)
    if interval_ns == 0 or stamp == after.stamp:
        return after.parent_from_child
    fraction = (stamp - _get_stamp(before)) / interval_ns
    return interpolate_transforms(before.parent_from_child, after.parent_from_child, fraction)
