"""The package's modules form an acyclic import graph."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import hierpose_ros


def read_import_graph(package_directory):
    """Map each module to the modules of the package that it imports, at module level or inside a function."""
    paths = {
        ".".join(path.relative_to(package_directory.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package_directory.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        imported = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{source}.{alias.name}" for alias in node.names]
                imported.update(name if name in paths else source for name in names)
        graph[module] = imported & paths.keys()
    return graph


def find_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_package_has_no_import_cycle():
    graph = read_import_graph(Path(hierpose_ros.__file__).parent)
    assert "hierpose_ros.networks.backends.openvino" in graph["hierpose_ros.networks.runtime"]
    assert find_cycle(graph) == []


def test_cycle_through_a_function_level_import_is_found(tmp_path):
    package_directory = tmp_path / "package"
    package_directory.mkdir()
    (package_directory / "first.py").write_text("def load():\n    from package import second\n")
    (package_directory / "second.py").write_text("from .first import load\n")
    assert set(find_cycle(read_import_graph(package_directory))) == {"package.first", "package.second"}
