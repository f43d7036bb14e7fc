"""How `auto` chooses, with a catalogue of stub models whose self-test scores the tests prescribe."""

import hashlib
import logging
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import stub_models

from hierpose_ros.errors import HierposeError
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import DETECTORS, KEYPOINT_NETWORKS, ModelSelector
from hierpose_ros.networks.zoo import catalogue
from hierpose_ros.networks.zoo.catalogue import BundledFile, Model
from hierpose_ros.networks.zoo.downloads import Download


class StubCatalogue:
    """A default, a fallback and two candidates, which are fetched from local files into an empty cache."""

    def __init__(self, directory):
        self.scores = {"default": 0.8, "fallback": 0.75, "first": 0.9, "second": 0.85}
        """Each model's score in every scene, or a function of the scene."""
        self.scored_names = []
        self.downloaded_names = []
        self.unreachable_names = set()
        model_path = stub_models.write_midas(directory / "stub.onnx")
        cv2.imwrite(str(directory / "clip.png"), np.zeros((1920, 1088, 3), np.uint8))
        self.clip = self.make_download("clip.png", directory / "clip.png")
        self.models = {
            name: Model(
                name, "detector", "", self.make_download(f"{name}.onnx", model_path), name in ("first", "second")
            )
            for name in self.scores
        }
        self.selector = ModelSelector(
            "detector", ("default", "fallback"), lambda network: network.path.stem, self.score_scene
        )

    def make_download(self, filename, source_path):
        def download_into(directory):
            name = filename.partition(".")[0]
            self.downloaded_names.append(name)
            if name in self.unreachable_names:
                raise OSError("no route to host")
            return source_path

        origin = Mock(download_into=download_into)
        return Download(filename, origin, hashlib.sha256(source_path.read_bytes()).hexdigest())

    def score_scene(self, name, scene):
        self.scored_names.append(name)
        return self.scores[name](scene) if callable(self.scores[name]) else self.scores[name]

    def load_auto(self):
        name, loaded_name = self.selector.load_model("auto", Runtime())
        assert name == loaded_name
        return name


@pytest.fixture
def stubs(tmp_path, monkeypatch):
    stubs = StubCatalogue(tmp_path)
    monkeypatch.setenv("HIERPOSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(catalogue, "CATALOGUE", stubs.models.values())
    monkeypatch.setattr(catalogue, "SELF_TEST_CLIP", stubs.clip)
    return stubs


def test_auto_downloads_only_the_default(stubs):
    assert stubs.selector.get_auto_choice() is None
    assert stubs.load_auto() == "default"
    assert stubs.downloaded_names == ["default"]
    assert stubs.scored_names == []


def test_bundled_default_needs_no_download_and_no_cache(stubs, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "WEIGHTS_DIRECTORY", tmp_path)
    stub_models.write_midas(tmp_path / "default.onnx")
    stubs.models["default"] = Model("default", "detector", "", BundledFile("default.onnx"))
    assert stubs.load_auto() == "default"
    assert stubs.downloaded_names == []
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("scores", "expected_name"),
    [
        ({}, "first"),
        ({"second": 0.95}, "second"),
        ({"default": 0.9}, "default"),
        ({"default": 0.2, "first": 0.6, "second": 0.5}, "default"),
        ({"first": lambda scene: 0.6 if scene.name == "half-hidden" else 1.0}, "second"),
    ],
    ids=["best-is-first", "best-is-second", "tie", "higher-but-failing", "fails-one-scene"],
)
def test_candidate_must_pass_and_beat_the_default(stubs, scores, expected_name):
    stubs.scores |= scores
    stubs.models["first"].fetch()
    stubs.models["second"].fetch()
    assert stubs.load_auto() == expected_name


def test_verdict_is_reused_until_another_candidate_is_fetched(stubs):
    stubs.models["second"].fetch()
    assert stubs.load_auto() == "second"
    stubs.scored_names.clear()
    assert stubs.load_auto() == "second"
    assert stubs.scored_names == []
    stubs.models["first"].fetch()
    assert stubs.load_auto() == "first"
    stubs.models["first"].file.path.unlink()
    assert stubs.load_auto() == "second"


def test_verdict_of_the_previous_release_is_not_trusted(stubs, tmp_path):
    stubs.scores["first"] = 0.5
    stubs.models["first"].fetch()
    (tmp_path / "cache/auto-detector-cpu.txt").write_text("first")
    assert stubs.load_auto() == "default"


def test_candidate_without_the_self_test_clip_is_ignored(stubs):
    stubs.models["first"].file.fetch()
    assert stubs.load_auto() == "default"
    assert "clip" not in stubs.downloaded_names


def test_unreadable_candidate_is_skipped(stubs, caplog):
    stubs.models["first"].fetch().write_bytes(b"truncated")
    with caplog.at_level(logging.INFO):
        assert stubs.load_auto() == "default"
    assert "first.onnx cannot be read" in caplog.text


def test_unreachable_default_is_tried_once(stubs):
    stubs.unreachable_names = {"default"}
    assert stubs.load_auto() == stubs.load_auto() == "fallback"
    assert stubs.downloaded_names == ["default", "fallback"]


def test_without_any_default_a_passing_candidate_is_required(stubs):
    stubs.unreachable_names = {"default", "fallback"}
    with pytest.raises(HierposeError, match=r"pose2d\.detector.*default, fallback.*first, second"):
        stubs.load_auto()
    stubs.models["second"].fetch()
    assert stubs.load_auto() == "second"


def test_default_in_a_format_that_the_device_cannot_run_is_not_selected(stubs, tmp_path):
    download = stubs.make_download("default.tflite", tmp_path / "stub.onnx")
    stubs.models["default"] = Model("default", "detector", "", download)
    download.fetch()
    assert stubs.selector.get_auto_choice("cpu") == "default"
    assert stubs.selector.get_auto_choice("cuda") is None
    assert stubs.selector.select_model(Mock(device="cuda")) == "fallback"


@pytest.mark.parametrize("selector", [DETECTORS, KEYPOINT_NETWORKS], ids=["detector", "keypoints"])
def test_default_names_are_in_the_catalogue(selector):
    assert set(selector.default_names) <= {name for name, model in selector.models.items() if not model.is_candidate}


def test_unknown_name_and_wrong_family_are_reported(tmp_path):
    with pytest.raises(HierposeError, match=r"'detr'.*detr-r50"):
        DETECTORS.load_model("detr", Runtime())
    with pytest.raises(HierposeError, match=r"simcc_x.*YOLOX"):
        DETECTORS.load_model(str(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx")), Runtime())
