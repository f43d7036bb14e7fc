"""Listing and reading of input files."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from hierpose_ros.errors import HierposeError


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark and with any line endings."""
    return path.read_text("utf-8-sig")


@contextmanager
def translate_read_errors(path: Path, expected: str) -> Iterator[None]:
    """Re-raise read and parse errors as a HierposeError that names `path` and the `expected` format."""
    try:
        yield
    except HierposeError as error:
        raise HierposeError(f"{path}: {error}") from None
    except OSError as error:
        raise HierposeError(f"{path} cannot be read: {error.strerror}. Expected {expected}.") from None
    except UnicodeError:
        raise HierposeError(f"{path} is not UTF-8 text. Expected {expected}, encoded as UTF-8.") from None
    except KeyError as error:
        raise HierposeError(f"{path} has no key {error}. Expected {expected}.") from None
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise HierposeError(f"{path} is not {expected}: {error}") from None


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the non-hidden files with one of the lower-case `suffixes`, in natural sort order (9 before 10)."""
    paths = (path for path in directory.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith("."))
    return sorted(paths, key=lambda path: make_natural_sort_key(path.name))


def make_natural_sort_key(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
