"""Numba compilation, with an on-disk cache that tracks each kernel's dependencies.

Numba freezes callees and global constants into a kernel, but invalidates its cache only when the kernel's own file
changes. Here the cache key also covers every module of the package that the file imports, directly or transitively.
"""

import ast
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, cast, override

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` with Numba at its first call.

    The cache is beside the source or, where that is read-only, in the user's cache directory.
    """
    # No fastmath: with it, a freshly compiled kernel and its cached copy differ in the least significant bits.
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _KernelCacheImpl(CompileResultCacheImpl):
    """Appends the hash of a kernel's dependencies to the names of its cache files."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._dependency_hash = _hash_dependencies(function)
        super().__init__(function)

    @override
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}-{self._dependency_hash}"

    def remove_stale_files(self) -> None:
        """Remove the files that this Python version cached for earlier revisions of the kernel."""
        # Numba's base name is MODULE.FUNCTION-LINE.PYTHON_TAG.
        kernel_name, line_and_tag, _ = self.filename_base.rsplit("-", 2)
        python_tag = line_and_tag.partition(".")[2]
        for path in Path(self.locator.get_cache_path()).glob(f"{kernel_name}-*.{python_tag}[-.]*nb[ic]"):
            if self._dependency_hash not in path.name:
                path.unlink(missing_ok=True)


class _KernelCache(FunctionCache):
    _impl_class = _KernelCacheImpl

    @override
    def save_overload(self, sig: object, data: object) -> None:
        super().save_overload(sig, data)
        self._impl.remove_stale_files()


def _hash_dependencies(function: Callable[..., object]) -> str:
    """Hash the NumPy version, the source file of `function`, and its transitive imports from the same package."""
    # Symbolic links stay unresolved: `colcon build --symlink-install` links each file separately.
    source_path = Path(inspect.getfile(function)).absolute()
    package_depth = function.__module__.count(".") + (source_path.stem == "__init__")
    import_root = source_path.parents[package_depth]

    sources: dict[Path, bytes] = {}
    pending_paths = [source_path]
    while pending_paths:
        path = pending_paths.pop()
        if path not in sources:
            sources[path] = path.read_bytes()
            pending_paths += _find_package_imports(path, sources[path], import_root)

    digest = hashlib.sha256(np.__version__.encode())
    for source in sources.values():
        digest.update(hashlib.sha256(source).digest())
    return digest.hexdigest()[:16]


@cache
def _find_package_imports(path: Path, source: bytes, import_root: Path) -> tuple[Path, ...]:
    """Return the files that `source`, the content of `path`, imports from its own top-level package."""
    package_parts = path.parent.relative_to(import_root).parts
    module_names: list[str] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent_name = resolve_name("." * node.level + (node.module or ""), ".".join(package_parts))
            module_names += [parent_name, *(f"{parent_name}.{alias.name}" for alias in node.names)]

    candidates: list[Path] = []
    for module_name in module_names:
        parts = tuple(module_name.split("."))
        if parts[:1] == package_parts[:1]:
            module_path = import_root.joinpath(*parts)
            candidates += [module_path.with_suffix(".py"), module_path / "__init__.py"]
    return tuple(candidate for candidate in candidates if candidate.is_file())
