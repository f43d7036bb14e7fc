"""`hierpose models`."""

from hierpose_ros.errors import HierposeError
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import DETECTORS, KEYPOINT_NETWORKS, NEAR_KEYPOINT_NETWORKS
from hierpose_ros.networks.zoo.catalogue import CATALOGUE
from hierpose_ros.networks.zoo.downloads import get_cache_directory

_SELECTORS = (DETECTORS, KEYPOINT_NETWORKS, NEAR_KEYPOINT_NETWORKS)


def list_models() -> None:
    """Print each selectable model with its cache state, origin and license."""
    print(f"Cache: {get_cache_directory()}")
    for selector in _SELECTORS:
        print(f"pose2d.{selector.setting}:")
        for name, model in selector.models.items():
            state = "auto" if name == selector.get_auto_choice() else "cached" if model.is_local else "-"
            print(f"  {name:18} {state:7} {model.origin} ({model.license})")


def fetch_model(name: str) -> None:
    """Download a model and print its path. `auto` repeats the automatic selection and fetches its choices."""
    models = {model.name: model for model in CATALOGUE}
    if name != "auto" and name not in models:
        raise HierposeError(f"There is no model '{name}'. Choose from: auto, {', '.join(models)}.")
    selected_names = [selector.select_model(Runtime()) for selector in _SELECTORS] if name == "auto" else [name]
    for selected_name in selected_names:
        print(models[selected_name].fetch())
