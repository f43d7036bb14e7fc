"""Resolves a model setting (`auto`, a catalogue name or a file) to a network that is ready to run."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hierpose_ros.errors import HierposeError, ModelUnavailableError
from hierpose_ros.networks import self_test
from hierpose_ros.networks.backends.base import Network
from hierpose_ros.networks.detectors import Detector, create_detector
from hierpose_ros.networks.keypoints import KeypointNetwork, create_keypoint_network
from hierpose_ros.networks.runtime import Runtime, get_supported_suffixes
from hierpose_ros.networks.zoo import catalogue
from hierpose_ros.networks.zoo.catalogue import Model, Role
from hierpose_ros.networks.zoo.downloads import get_cache_directory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelSelector[T]:
    """Selects and loads the networks of one role.

    `auto` is the default network, unless a cached candidate passes the self-test with a higher score. It never
    downloads a candidate or the self-test's clip.
    """

    role: Role
    default_names: tuple[str, ...]
    """The default network, followed by its fallbacks."""
    create_model: Callable[[Network], T]
    score_scene: Callable[[T, self_test.Scene], float]
    setting_prefix: str = ""

    @property
    def setting(self) -> str:
        """The key under `pose2d` that this selector resolves."""
        return self.setting_prefix + self.role

    @property
    def models(self) -> dict[str, Model]:
        """The catalogue's entries for this role, by name."""
        return {model.name: model for model in catalogue.CATALOGUE if model.role == self.role}

    def load_model(self, choice: str, runtime: Runtime) -> tuple[str, T]:
        """Return the name or path that the setting `choice` resolves to, and the loaded network."""
        if choice == "auto":
            choice = self.get_auto_choice(runtime.device) or self.select_model(runtime)
        model = self._open_model(choice, runtime)
        logger.info("pose2d.%s: %s", self.setting, choice)
        return choice, model

    def resolve_path(self, choice: str) -> Path:
        """Return the file of `choice`, which is a path or a catalogue name, downloading it if necessary."""
        path = self.models[choice].file.fetch() if choice in self.models else Path(choice).expanduser()
        if not path.is_file():
            names = ", ".join(["auto", *self.models])
            raise HierposeError(f"pose2d.{self.setting} is '{choice}', which is neither a file nor one of: {names}.")
        return path

    def get_auto_choice(self, device: str = "cpu") -> str | None:
        """Return the name that `auto` resolves to, or None if that takes a download or a self-test."""
        default_model = self.models[self.default_names[0]]
        if not self._get_cached_candidates() and default_model.is_local:
            return default_model.name if default_model.file.path.suffix in get_supported_suffixes(device) else None
        verdict_path = self._get_verdict_path(device)
        name, _, cache_state = (verdict_path.read_text() if verdict_path.exists() else "").partition("\n")
        return name if cache_state == self._describe_cache_state() else None

    def select_model(self, runtime: Runtime) -> str:
        """Choose the network for `auto` on `runtime.device`, store the verdict, and return the network's name."""
        default_name = self._fetch_default(runtime)
        name = self._find_better_candidate(default_name, runtime) or default_name
        if name is None:
            candidate_names = ", ".join(model.name for model in self.models.values() if model.is_candidate)
            raise HierposeError(
                f"pose2d.{self.setting} is 'auto', but none of {', '.join(self.default_names)} could be fetched and "
                f"run on {runtime.device}. Connect to the internet once, copy {get_cache_directory()} from another "
                f"machine, fetch one of {candidate_names} with `hierpose models NAME`, or set pose2d.{self.setting} "
                "to a file."
            )
        if os.access(get_cache_directory(), os.W_OK):
            self._get_verdict_path(runtime.device).write_text(f"{name}\n{self._describe_cache_state()}")
        return name

    def _open_model(self, choice: str, runtime: Runtime) -> T:
        return self.create_model(runtime.load_network(self.resolve_path(choice)))

    def _fetch_default(self, runtime: Runtime) -> str | None:
        """Return the first of `default_names` that `runtime` supports and that can be fetched."""
        for name in self.default_names:
            file = self.models[name].file
            if file.path.suffix not in get_supported_suffixes(runtime.device):
                continue
            try:
                file.fetch()
            except ModelUnavailableError as error:
                logger.info("Skipping %s: %s", name, error)
            else:
                return name
        return None

    def _get_cached_candidates(self) -> list[str]:
        """Return the names of the candidates that can be self-tested without a download."""
        if not catalogue.SELF_TEST_CLIP.path.exists():
            return []
        return [model.name for model in self.models.values() if model.is_candidate and model.is_local]

    def _find_better_candidate(self, default_name: str | None, runtime: Runtime) -> str | None:
        """Return the passing candidate with the highest score, if that exceeds the score of `default_name`."""
        candidate_names = self._get_cached_candidates()
        if not candidate_names:
            return None
        scenes = self_test.compose_scenes(catalogue.SELF_TEST_CLIP.path)
        scores = {}
        for name in candidate_names:
            try:
                result = self._run_self_test(name, runtime, scenes)
            except ModelUnavailableError as error:
                logger.info("Skipping %s: %s", name, error)
                continue
            if result.failed_scenes:
                logger.info("Skipping %s: it failed the self-test in: %s", name, ", ".join(result.failed_scenes))
            else:
                scores[name] = result.score
        if not scores:
            return None
        best_name = max(scores, key=scores.__getitem__)
        if default_name and scores[best_name] <= self._run_self_test(default_name, runtime, scenes).score:
            return None
        return best_name

    def _run_self_test(self, name: str, runtime: Runtime, scenes: list[self_test.Scene]) -> self_test.SelfTestResult:
        result = self_test.run_self_test(self._open_model(name, runtime), self.score_scene, scenes)
        details = ", ".join(f"{scene_name} {score:.2f}" for scene_name, score in result.scene_scores.items())
        logger.info("Self-test score of %s: %.3f (%s)", name, result.score, details)
        return result

    def _get_verdict_path(self, device: str) -> Path:
        return get_cache_directory() / f"auto-{self.setting}-{device}.txt"

    def _describe_cache_state(self) -> str:
        """Describe what a verdict depends on. A stored verdict expires when this changes."""
        local_defaults = [name for name in self.default_names if self.models[name].is_local]
        return (
            f"self-test version: {self_test.SELF_TEST_VERSION}\n"
            f"default: {self.default_names[0]}\n"
            f"available: {' '.join(local_defaults + self._get_cached_candidates())}\n"
        )


DETECTORS: ModelSelector[Detector] = ModelSelector(
    role="detector",
    default_names=(catalogue.DEFAULT_DETECTOR,),
    create_model=create_detector,
    score_scene=self_test.score_detector,
)
KEYPOINT_NETWORKS: ModelSelector[KeypointNetwork] = ModelSelector(
    role="keypoints",
    default_names=(catalogue.DEFAULT_KEYPOINT_NETWORK,),
    create_model=create_keypoint_network,
    score_scene=self_test.score_keypoint_network,
)
NEAR_KEYPOINT_NETWORKS = replace(
    KEYPOINT_NETWORKS, default_names=catalogue.NEAR_KEYPOINT_NETWORKS, setting_prefix="near_"
)


def needs_near_keypoint_network(choice: str, keypoints_name: str, device: str) -> bool:
    """Return whether `pose2d.near_keypoints=choice` adds a network. `auto` refines only our own, on the CPU."""
    if choice == "auto":
        return keypoints_name == catalogue.DEFAULT_KEYPOINT_NETWORK and device == "cpu"
    return choice != "none"
