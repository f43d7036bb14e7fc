"""The order and timing of frames, from their file names: frame numbers or times, and one series per camera."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from hierpose_ros.config import MAX_CAMERAS
from hierpose_ros.io.files import make_natural_sort_key
from hierpose_ros.utils.stamps import to_seconds

logger = logging.getLogger(__name__)

_DECIMAL_NAME = re.compile(r"(\D*(?:\d+[^\d.]\D*)*?)(\d+)(?:\.(\d{1,18}))?(\D*)")
_CAMERA_NUMBER = re.compile(r"(?<!\d)\d(?!\d)|(?<=cam)\d+|(?<=cam_)\d+|(?<=camera)\d+|(?<=camera_)\d+|(?<=view)\d+")
_DATE_AND_TIME = re.compile(r"(?<!\d)20\d\d[01]\d[0-3]\d[-_T]?([0-2]\d)([0-5]\d)([0-5]\d)[-_]?(\d*)")
_UNIX_TIME_RANGE_S = (1_000_000_000, 2_000_000_000)  # 2001 to 2033.


@dataclass(frozen=True)
class FrameNumbering:
    """The frames of one camera, in order."""

    order: Sequence[int]
    """Each frame's index in the list of names."""
    frame_indices: Sequence[int]
    """Start at 0, and have gaps where frames are missing."""
    stamps: Sequence[int] | None = None
    """Known if the names are Unix times."""
    first_number: float | None = None
    """The first frame's number, in frame intervals, if the names have frame numbers."""
    first_time_s: float | None = None
    """The first frame's time, if the names have times."""


def parse_frame_numbering(stems: Sequence[str], *, is_stills: bool = False) -> FrameNumbering:
    """Order the file names `stems`, which have no suffixes, by the time or the frame number in them.

    Names that have neither, and stills, are consecutive frames in natural order.
    """
    order = sorted(range(len(stems)), key=lambda index: make_natural_sort_key(stems[index]))
    consecutive = FrameNumbering(order, range(len(stems)))
    times_ns = _parse_decimal_times(stems)
    numbers = times_ns or _parse_clock_times(stems) or _parse_frame_numbers(stems)
    if times_ns:
        order.sort(key=times_ns.__getitem__)
    if is_stills or numbers is None or len(numbers) < 2:
        return consecutive
    numbers = [numbers[index] for index in order]
    steps = np.array([later - earlier for earlier, later in pairwise(numbers)], float)
    if steps.min() <= 0:
        return consecutive
    stamps = _convert_unix_times(numbers)
    # Frame numbers may have a stride, and times have jitter.
    is_timed = bool(times_ns or stamps)
    interval = (
        steps.min() if not is_timed and not (steps % steps.min()).any() else np.quantile(steps, 0.5, method="lower")
    )
    frame_indices = [0, *np.maximum(np.rint(steps / interval), 1).astype(int).cumsum().tolist()]
    if is_timed:
        return FrameNumbering(order, frame_indices, stamps, first_time_s=to_seconds((stamps or numbers)[0]))
    return FrameNumbering(order, frame_indices, first_number=numbers[0] / interval)


def warn_of_missing_frames(source_name: object, numbering: FrameNumbering) -> None:
    if missing_count := numbering.frame_indices[-1] + 1 - len(numbering.frame_indices):
        logger.warning(
            "%s: by the file names, %d frames are missing. The stamps have gaps there.", source_name, missing_count
        )


def find_camera_series(stems: Sequence[str]) -> list[str]:
    """Return a glob pattern for each series of names, if several run concurrently, as left_* and right_* do.

    Series differ in their text or in a camera's number. Other numbers, such as a date or an hour, are part of a time.
    """
    tokens_by_name = [re.split(r"(\d+(?:\.\d+)?)", stem) for stem in stems]
    # The frame field is counted from the end, since the names of cameras may have different numbers of digit runs.
    values_by_field: dict[int, set[str]] = defaultdict(set)
    for tokens in tokens_by_name:
        for field in range(-2, -len(tokens), -2):
            values_by_field[field].add(tokens[field])
    if not values_by_field:
        return []
    field = max(values_by_field, key=lambda key: (len(values_by_field[key]), max(map(len, values_by_field[key]))))
    numbers_by_pattern: dict[str, list[float]] = defaultdict(list)
    for tokens in tokens_by_name:
        if len(tokens) > -field:
            numbers_by_pattern["".join([*tokens[:field], "*", *tokens[field + 1 :]])].append(float(tokens[field]))
    ranges = {pattern: (min(values), max(values)) for pattern, values in numbers_by_pattern.items() if len(values) > 1}
    camera_keys = {(re.sub(r"\d+", "", pattern), *_CAMERA_NUMBER.findall(pattern.lower())) for pattern in ranges}
    if not 1 < len(camera_keys) == len(ranges) <= MAX_CAMERAS:
        return []
    is_concurrent = any(
        first[0] <= second[1] and second[0] <= first[1] for first, second in combinations(ranges.values(), 2)
    )
    return sorted(ranges) if is_concurrent else []


def _parse_frame_numbers(stems: Sequence[str]) -> list[int] | None:
    """Return each name's value of the only number that varies, or None if the names differ in anything else."""
    tokens_by_name = [re.split(r"(\d+)", stem) for stem in stems]
    if len(set(map(len, tokens_by_name))) != 1:
        return None
    columns = [column for column in zip(*tokens_by_name, strict=True) if len(set(column)) > 1]
    numbers = [[int(token) for token in column] for column in columns if all(map(str.isdecimal, column))]
    if len(columns) == 1:
        return numbers[0] if numbers else None
    # Beside a frame number, a name may have a time, or a second copy of the number.
    return next((values for values in numbers if len(set(values)) == len(values) and _has_unit_steps(values)), None)


def _parse_clock_times(stems: Sequence[str]) -> list[int] | None:
    """Return the time of day in names such as 20240131_125959, in the unit of their last digit, or None."""
    matches = [match for stem in stems if (match := _DATE_AND_TIME.search(stem))]
    is_constant = len({match.group(1, 2, 3) for match in matches}) < 2
    if len(matches) < len(stems) or is_constant or len({len(match[4]) for match in matches}) > 1:
        return None
    return [int(f"{3600 * int(match[1]) + 60 * int(match[2]) + int(match[3])}{match[4]}") for match in matches]


def _has_unit_steps(numbers: Sequence[int]) -> bool:
    return bool(np.median([later - earlier for earlier, later in pairwise(sorted(numbers))]) == 1)


def _parse_decimal_times(stems: Sequence[str]) -> list[int] | None:
    """Return the nanoseconds of names such as 12.5 and 12.125, or None if they are not decimal numbers.

    Digits after the point may also be an unpadded count: of nanoseconds, or of frames as in take1.9 and take1.10.
    The reading with the more regular intervals is taken.
    """
    matches = [match for stem in stems if (match := _DECIMAL_NAME.fullmatch(stem))]
    if len(matches) < len(stems) or len({match.group(1, 4) for match in matches}) != 1:
        return None
    fractions = [match[3] or "" for match in matches]
    width = max(map(len, fractions))
    if width == 0:
        return None
    seconds_ns = [int(match[2]) * 1_000_000_000 for match in matches]
    as_decimals = [ns + int(fraction.ljust(9, "0")[:9]) for ns, fraction in zip(seconds_ns, fractions, strict=True)]
    is_unix_time = _convert_unix_times(as_decimals) is not None
    if width > 9 or len(stems) < 3:
        return as_decimals
    as_counts = [
        ns + int(fraction or 0) * 10 ** (9 - width) for ns, fraction in zip(seconds_ns, fractions, strict=True)
    ]
    is_padded = any(len(fraction) > 1 and fraction.startswith("0") for fraction in fractions)
    if not is_unix_time and len(set(seconds_ns)) == 1 and _has_unit_steps([int(value or 0) for value in fractions]):
        return None
    return as_decimals if is_padded else min(as_decimals, as_counts, key=_measure_irregularity)


def _measure_irregularity(times_ns: Sequence[int]) -> float:
    intervals = np.diff(sorted(times_ns))
    return float(intervals.std() / max(intervals.mean(), 1))


def _convert_unix_times(numbers: Sequence[int]) -> list[int] | None:
    """Return `numbers` in nanoseconds if they are Unix times in s, ms, us or ns."""
    start_s, end_s = _UNIX_TIME_RANGE_S
    for units_per_second in (1, 10**3, 10**6, 10**9):
        if start_s * units_per_second <= min(numbers) and max(numbers) < end_s * units_per_second:
            return [number * (10**9 // units_per_second) for number in numbers]
    return None
