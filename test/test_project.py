"""Project-wide invariants: import layering, generated files and packaging."""

import ast
import configparser
import fnmatch

import pytest
from conftest import REPOSITORY_ROOT

from tools.write_settings import render_files

PACKAGE_DIRECTORY = REPOSITORY_ROOT / "hierpose_ros"
STAGES = {"pose2d", "odometry", "ground", "lifting", "fusion"}
LAYERS = [
    {"utils", "errors", "config"},
    {"geometry"},
    {"filtering", "records"},
    {"body"},
    {"networks"},
    STAGES,
    {"calibration", "viz"},
    {"pipeline"},
    {"io", "messages"},
    {"nodes", "api"},
    {"cli"},
]
LAYER_INDICES = {subpackage: index for index, subpackages in enumerate(LAYERS) for subpackage in subpackages}


@pytest.fixture(scope="module")
def imports():
    """Every pair of a subpackage (or top-level module) and a module that it imports."""
    pairs = set()
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        importer = path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                pairs |= {(importer, alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                pairs |= {(importer, f"{node.module}.{alias.name}") for alias in node.names}
    return pairs


def test_imports_follow_the_layers_and_no_stage_imports_another(imports):
    edges = {(importer, module.split(".")[1]) for importer, module in imports if module.startswith("hierpose_ros.")}
    assert {(source, target) for source, target in edges if LAYER_INDICES[target] > LAYER_INDICES[source]} == set()
    assert {(source, target) for source, target in edges if source != target and {source, target} <= STAGES} == set()


def test_only_nodes_import_ros_and_nothing_imports_torch(imports):
    assert {importer for importer, module in imports if module.startswith(("rclpy", "ament"))} == {"nodes"}
    assert {importer for importer, module in imports if module.startswith("torch")} == set()


@pytest.mark.parametrize("path", render_files(), ids=lambda path: path.name)
def test_generated_settings_files_are_up_to_date(path):
    assert path.read_text() == render_files()[path], "Run: python tools/write_settings.py"


def test_every_weights_file_is_package_data():
    setup_config = configparser.ConfigParser()
    setup_config.read(REPOSITORY_ROOT / "setup.cfg")
    patterns = [
        f"{package.replace('.', '/')}/{pattern}"
        for package, package_patterns in setup_config["options.package_data"].items()
        for pattern in package_patterns.replace(",", " ").split()
    ]
    paths = [
        str(path.relative_to(REPOSITORY_ROOT))
        for path in PACKAGE_DIRECTORY.rglob("*")
        if path.suffix in (".onnx", ".npz")
    ]
    assert paths
    assert [path for path in paths if not any(fnmatch.fnmatch(path, pattern) for pattern in patterns)] == []
