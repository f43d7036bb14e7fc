"""The networks that can be selected by name, and the demo clip."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hierpose_ros.networks.zoo.demo_rig import convert_qualisys_calibration
from hierpose_ros.networks.zoo.downloads import Download, HubFile, NpmPackage, Wheel

type Role = Literal["detector", "keypoints"]
"""The key under `pose2d` that selects a network."""

DEFAULT_DETECTOR = "detr-r50"
"""The detector that `auto` selects, unless a candidate scores higher in the self-test."""
DEFAULT_KEYPOINT_NETWORK = "hierpose-keypoints"
"""The keypoint network that `auto` selects, unless a candidate scores higher in the self-test."""
NEAR_KEYPOINT_NETWORKS = ("blazepose-heavy", "blazepose-full")
"""More precise than DEFAULT_KEYPOINT_NETWORK on near, whole bodies. The second serves a machine without npm."""

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True)
class BundledFile:
    """A file that is installed with the package, in WEIGHTS_DIRECTORY. It has the interface of a Download."""

    filename: str
    origin = "this package"

    @property
    def path(self) -> Path:
        return WEIGHTS_DIRECTORY / self.filename

    def fetch(self) -> Path:
        return self.path


@dataclass(frozen=True)
class Model:
    """A catalogue entry."""

    name: str
    role: Role
    license: str
    file: Download | BundledFile
    is_candidate: bool = False
    """Whether `auto` compares it with the default network, once it is in the cache."""

    @property
    def origin(self) -> str:
        return str(self.file.origin)

    @property
    def is_local(self) -> bool:
        """Whether the file is bundled or cached."""
        return self.file.path.exists()

    def fetch(self) -> Path:
        """Return the file's path, downloading it if necessary, and for a candidate the self-test's clip too."""
        path = self.file.fetch()
        if self.is_candidate:
            SELF_TEST_CLIP.fetch()
        return path


def _convert_detr_checkpoint(checkpoint: Path) -> bytes:
    from hierpose_ros.networks.zoo.detr_graph import build_detr  # Imports onnx, which is slow.

    return build_detr(checkpoint)


def _make_rtmpose_model(size: str, checkpoint_tag: str, sha256: str) -> Model:
    archive = f"rtmposev1/onnx_sdk/rtmpose-{size}_simcc-body7_pt-body7_420e-256x192-{checkpoint_tag}_20230504.zip"
    origin = HubFile("Tau-J/RTMPose", archive, "cd4d7095f5cfc9cfc4f46289bee91ea4a1e1d9fd")
    file = Download(f"rtmpose-{size}.onnx", origin, sha256, member="end2end.onnx")
    return Model(f"rtmpose-{size}", "keypoints", "Apache-2.0; its training sets' terms vary", file, is_candidate=True)


def _make_blazepose_model(size: str, origin: Wheel | NpmPackage, sha256: str) -> Model:
    file = Download(f"blazepose-{size}.tflite", origin, sha256, member=f"pose_landmark_{size}.tflite")
    return Model(f"blazepose-{size}", "keypoints", "Apache-2.0", file)


_DETR_FILE = Download(
    "detr-r50.onnx",
    HubFile("facebook/detr-resnet-50", "model.safetensors"),
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    convert=_convert_detr_checkpoint,
)
_DFINE_FILE = Download(
    "dfine-nano.onnx",
    HubFile("onnx-community/dfine-nano-coco-ONNX", "onnx/model.onnx", "89df95b0e8575ff9879f13351bafe69bbe8e6823"),
    "f7febe9695cd6f71120abbeb0642d3d6b6c6bcc36f0ba1d79b66d302b5860814",
)

CATALOGUE = (
    Model("hierpose-keypoints", "keypoints", "Apache-2.0; trained on COCO", BundledFile("keypoints_small.onnx")),
    Model("detr-r50", "detector", "Apache-2.0", _DETR_FILE),
    Model("dfine-nano", "detector", "Apache-2.0", _DFINE_FILE, is_candidate=True),
    _make_blazepose_model(
        "heavy",
        NpmPackage("@mediapipe/pose@0.5.1675469404"),
        "59e42d71bcd44cbdbabc419f0ff76686595fd265419566bd4009ef703ea8e1fe",
    ),
    _make_blazepose_model(
        "full", Wheel("mediapipe==0.10.21"), "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
    ),
    _make_rtmpose_model("m", "e48f03d0", "5c0a4bf67953e6d2ac43ce15e77dc9d5d354ae18430a47d2c5963a7bc5683e3c"),
    _make_rtmpose_model("s", "acd4a1ef", "9aeb635b83f86aea45cf45d85798f7eba1a162de8e0d721c44e54fe5eebaf47d"),
)

_DEMO_WHEEL = Wheel("pose2sim==0.10.49")


def _make_demo_clip(name: str, sha256: str) -> Download:
    return Download(f"demo/{name}.mp4", _DEMO_WHEEL, sha256, member=f"Demo_MultiPerson/videos/{name}.mp4")


DEMO_CLIPS = (
    _make_demo_clip("cam01", "543cee6a4c2c2b52dc9eac9137ee63d14f1f84e706a9a7264769edcb11e5ea53"),
    _make_demo_clip("cam02", "8895092a7cf26359205a427b7ac2f4a935c2e0bd36d9b7a5140cb33faa468a6b"),
)
"""Three people, seen by pitched and rolled cameras. By David Pagnon and the Pose2Sim authors, BSD-3-Clause."""
DEMO_CALIBRATION = Download(
    "demo/calibration.toml",
    _DEMO_WHEEL,
    "fd90e4bbae3278ef1dc0cdd42a34ee06bf88286f628a02c00a29407aa39e34c5",
    member="Demo_MultiPerson/calibration/Calib.qca.txt",
    convert=convert_qualisys_calibration,
)
DEMO_FOV_DEG = 35.9
"""The horizontal field of view, from the clip's published focal length."""
SELF_TEST_CLIP = DEMO_CLIPS[0]
