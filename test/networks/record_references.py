"""Record the outputs of rtmlib and transformers on the stub graphs, for test_references.py.

Run it after changing a stub graph. It needs rtmlib, transformers, torch and onnxruntime, which the tests do not:

    PYTHONPATH=test python test/networks/record_references.py
"""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnxruntime
import rtmlib
import stub_models
import torch
import transformers

PIXEL_SAMPLE_STEP = 31


def record_rtmpose(directory):
    boxes = np.array([[100, 50, 220, 400], [300, 200, 600, 330], [-20, 100, 90, 470]], float)
    model = rtmlib.RTMPose(str(stub_models.write_rtmpose(directory / "rtmpose.onnx")), backend="onnxruntime")
    # rtmlib does not reorder the channels, and the network was trained on RGB.
    keypoints, scores = model(stub_models.make_smooth_image(640, 480)[..., ::-1], boxes)
    return {"rtmpose_boxes": boxes, "rtmpose_keypoints": keypoints, "rtmpose_scores": scores}


def record_dfine(directory, width, height):
    processor = transformers.RTDetrImageProcessorPil()  # Its default is a stretch to 640x640.
    image = stub_models.make_smooth_image(width, height)[..., ::-1].copy()
    pixels = processor(images=image, return_tensors="np")["pixel_values"]
    session = onnxruntime.InferenceSession(stub_models.write_dfine(directory / "dfine.onnx"))
    logits, boxes = map(torch.from_numpy, session.run(None, {"pixel_values": pixels}))
    outputs = SimpleNamespace(logits=logits, pred_boxes=boxes)
    (detections,) = processor.post_process_object_detection(outputs, threshold=0.7, target_sizes=[(height, width)])
    is_person = detections["labels"] == 0
    return {
        f"dfine_{width}_pixels": pixels[..., ::PIXEL_SAMPLE_STEP, ::PIXEL_SAMPLE_STEP],
        f"dfine_{width}_boxes": detections["boxes"][is_person].numpy(),
        f"dfine_{width}_scores": detections["scores"][is_person].numpy(),
    }


def main():
    with TemporaryDirectory() as name:
        directory = Path(name)
        arrays = record_rtmpose(directory) | record_dfine(directory, 640, 480) | record_dfine(directory, 1920, 1080)
    np.savez_compressed(
        Path(__file__).with_name("references.npz"),
        versions=[f"{library} {version(library)}" for library in ("rtmlib", "transformers")],
        pixel_sample_step=PIXEL_SAMPLE_STEP,
        **arrays,
    )


if __name__ == "__main__":
    main()
