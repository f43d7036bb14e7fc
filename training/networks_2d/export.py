"""Export checkpoints to ONNX, in float32 and quantized to int8.

    python -m training.networks_2d.export DATA_DIRECTORY OUTPUT_DIRECTORY CHECKPOINT...

Each CHECKPOINT has the name that `train` gave it. Activation ranges are calibrated on pack_coco's first shard. The
graphs take what OpenCV gives, BGR bytes in NHWC order; docs/model-card.md lists their inputs and outputs.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from training.networks_2d.crops import sample_crops
from training.networks_2d.dataset import CocoDataset
from training.networks_2d.models import CROP_SIZES, DETECTOR_STRIDES, JOINT_COUNT, KeypointNetwork, PersonDetector
from training.networks_2d.mosaics import sample_mosaics

# NNCF and OpenVINO report usage unless their telemetry package is missing.
sys.modules["openvino_telemetry"] = None
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import nncf  # noqa: E402
from nncf.quantization.advanced_parameters import AdvancedQuantizationParameters, OverflowFix  # noqa: E402

CALIBRATION_SAMPLE_COUNT = 64
FLOAT_NODE_PATTERNS = {
    "detector": [r"/heads\.\d/heads\.\d\.1/.*"],
    "keypoints": [r"/(transformer|heatmap_head|attribute_head|person_head)/.*", r"/[A-Z][A-Za-z]*(_\d+)?$"],
}
"""Rounding in the output layers would go straight into the coordinates, and the transformer is no faster in int8."""
MIN_FLOAT16_WEIGHT_COUNT = 4096


def convert_from_bytes(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).float()


def convert_to_bytes(images: Tensor) -> np.ndarray:
    """Convert training images (N, 3 or 4, H, W) to the exported graphs' input."""
    return (255 * images[:, [2, 1, 0, 3][: images.shape[1]]]).round().byte().permute(0, 2, 3, 1).contiguous().numpy()


class ExportedDetector(PersonDetector):
    def forward(self, images: Tensor) -> list[Tensor]:
        outputs = super().forward(convert_from_bytes(images) / 255)
        return [output.permute(0, 2, 3, 1) for output in outputs]


class ExportedKeypointNetwork(KeypointNetwork):
    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heatmaps, attributes, person_logits = super().forward(convert_from_bytes(crops) / 255)
        points = self.decode_points(heatmaps)
        points = torch.cat([points, attributes[..., :1].clamp(-3, 6).exp(), attributes[..., 1:].sigmoid()], -1)
        return points[:, :JOINT_COUNT], points[:, JOINT_COUNT:, :3], person_logits.sigmoid()


def load_network(checkpoint_path: Path) -> nn.Module:
    """Load a checkpoint, with its first convolution reordered to take BGR."""
    name = checkpoint_path.stem
    if name == "detector":
        network = ExportedDetector()
        first_convolution = network.stage8[0][0]
    else:
        network = ExportedKeypointNetwork(CROP_SIZES[name.removeprefix("keypoints_")])
        first_convolution = network.backbone.conv1
    network.load_state_dict(torch.load(checkpoint_path))
    first_convolution.weight.data = first_convolution.weight.data.flip(1)
    return network.eval()


def store_weights_as_float16(model: onnx.ModelProto) -> None:
    """Halve the size of the weights that are not quantized. A runtime folds the casts when it loads the graph."""
    for initializer in model.graph.initializer:
        values = onnx.numpy_helper.to_array(initializer)
        if values.dtype == np.float32 and values.size >= MIN_FLOAT16_WEIGHT_COUNT:
            name = initializer.name
            initializer.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}_float16"))
            cast = onnx.helper.make_node("Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)


def export_network(checkpoint_path: Path, dataset: CocoDataset, output_directory: Path) -> None:
    network = load_network(checkpoint_path)
    if isinstance(network, KeypointNetwork):
        role = "keypoints"
        instance_count = int((dataset.labels["image_indices"] < dataset.loaded_count).sum())
        indices = torch.randint(instance_count, (CALIBRATION_SAMPLE_COUNT,))
        samples = sample_crops(dataset, indices, network.crop_size, 0.5).crops
        names = ["crops", "joints", "corners", "person_score"]
        dynamic_axes = {name: {0: "batch"} for name in names}
    else:
        role = "detector"
        samples = sample_mosaics(dataset, torch.randint(dataset.loaded_count, (CALIBRATION_SAMPLE_COUNT, 4))).images
        names = ["images", *(f"stride{stride}" for stride in DETECTOR_STRIDES)]
        dynamic_axes = {name: {0: "batch", 1: f"{name}_height", 2: f"{name}_width"} for name in names}
    samples = convert_to_bytes(samples)

    float_path = output_directory / f"{checkpoint_path.stem}_float32.onnx"
    torch.onnx.export(
        network,
        (torch.from_numpy(samples[:2]),),
        float_path,
        input_names=names[:1],
        output_names=names[1:],
        dynamic_axes=dynamic_axes,
        opset_version=17,
        dynamo=False,
    )
    quantized = nncf.quantize(
        onnxscript.optimizer.optimize(onnx.load(float_path)),
        nncf.Dataset([{names[0]: sample[None]} for sample in samples]),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=CALIBRATION_SAMPLE_COUNT,
        ignored_scope=nncf.IgnoredScope(patterns=FLOAT_NODE_PATTERNS[role], validate=False),
        # With 7-bit weights, sums cannot saturate on CPUs without VNNI, so every CPU gives the same results.
        advanced_parameters=AdvancedQuantizationParameters(overflow_fix=OverflowFix.ENABLE),
    )
    store_weights_as_float16(quantized)
    onnx.save(quantized, output_directory / f"{checkpoint_path.stem}.onnx")


def main() -> None:
    data_directory, output_directory, *checkpoint_paths = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    dataset = CocoDataset(data_directory, max_shard_count=1)
    while not dataset.loaded_count:
        time.sleep(0.2)
    output_directory.mkdir(parents=True, exist_ok=True)
    for checkpoint_path in checkpoint_paths:
        export_network(checkpoint_path, dataset, output_directory)


if __name__ == "__main__":
    main()
