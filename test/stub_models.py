"""Small ONNX graphs with the inputs and outputs of real networks, and test inputs for them."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

RTMPOSE_INPUTS = {"input": ["batch", 3, 256, 192]}
RTMPOSE_OUTPUTS = {"simcc_x": ["batch", 17, 384], "simcc_y": ["batch", 17, 512]}
DFINE_INPUTS = {"pixel_values": ["batch", 3, "height", "width"]}


def make_smooth_image(width, height):
    """Return a deterministic BGR image of smooth noise, whose channels have different means."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3)) * (1.0, 0.6, 0.3)
    return cv2.resize(noise.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


def _save_model(path, nodes, input_shapes, output_shapes, constants):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        for shapes in (input_shapes, output_shapes)
    )
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def write_rtmpose(path):
    """Write an RTMPose stub in which each joint responds to a random color mix, averaged over rows or columns."""
    rng = np.random.default_rng(0)
    constants = {"mix": rng.normal(0, 0.4, (17, 3, 1, 1)).astype("f4"), "bias": np.full(17, 0.3, "f4")}
    nodes = [make_node("Conv", ["input", "mix", "bias"], ["maps"])]
    for name, axis, size in (("simcc_x", 2, 192), ("simcc_y", 3, 256)):
        offsets = np.arange(2 * size) / 2 - np.arange(size)[:, None]
        constants[f"{name}_bins"] = np.exp(-(offsets**2) / 8).astype("f4") / 5
        nodes.append(make_node("ReduceMean", ["maps"], [f"{name}_mean"], axes=[axis], keepdims=0))
        nodes.append(make_node("MatMul", [f"{name}_mean", f"{name}_bins"], [name]))
    return _save_model(path, nodes, RTMPOSE_INPUTS, RTMPOSE_OUTPUTS, constants)


def write_constant_rtmpose(path, x_peaks, y_peaks):
    """Write an RTMPose stub that puts every joint at the crop's center, with the (17,) peak responses given."""
    constants = {"zero": np.zeros((1, 1, 1), "f4")}
    nodes = [
        make_node("ReduceMean", ["input"], ["channel_means"], axes=[2, 3], keepdims=0),
        make_node("ReduceMean", ["channel_means"], ["mean"], axes=[1]),
        make_node("Unsqueeze", ["mean", "last_axis"], ["batch_mean"]),
        make_node("Mul", ["batch_mean", "zero"], ["batch_zeros"]),
    ]
    constants["last_axis"] = np.array([2])
    for name, peaks in (("simcc_x", x_peaks), ("simcc_y", y_peaks)):
        bin_count = RTMPOSE_OUTPUTS[name][-1]
        constants[f"{name}_responses"] = np.outer(peaks, np.arange(bin_count) == bin_count // 2).astype("f4")
        nodes.append(make_node("Add", ["batch_zeros", f"{name}_responses"], [name]))
    return _save_model(path, nodes, RTMPOSE_INPUTS, RTMPOSE_OUTPUTS, constants)


def write_dfine(path):
    """Write a D-FINE stub in which each query is a random linear function of the image's mean color."""
    rng = np.random.default_rng(0)
    constants = {}
    nodes = [make_node("ReduceMean", ["pixel_values"], ["color"], axes=[2, 3], keepdims=0)]
    for name, size in (("logits", 80), ("raw_boxes", 4)):
        weights = rng.normal(0, 2, (3, 300, size)).astype("f4")
        if name == "logits":
            weights[:, :, 1:] -= 9
        constants[f"{name}_weights"] = weights.reshape(3, -1)
        constants[f"{name}_shape"] = np.array([-1, 300, size])
        nodes.append(make_node("MatMul", ["color", f"{name}_weights"], [f"{name}_flat"]))
        nodes.append(make_node("Reshape", [f"{name}_flat", f"{name}_shape"], [name]))
    nodes.append(make_node("Sigmoid", ["raw_boxes"], ["pred_boxes"]))
    outputs = {"logits": ["batch", 300, 80], "pred_boxes": ["batch", 300, 4]}
    return _save_model(path, nodes, DFINE_INPUTS, outputs, constants)


def write_rectangle_dfine(path):
    """Write a D-FINE stub whose three queries detect the extent of the bright pixels of one color channel each.

    It declares a dynamic input size but, like D-FINE-nano, has absolute positions for 640x640 only.
    """
    ramp = np.arange(1, 641, dtype="f4") / 640
    constants = {
        "rising": ramp,
        "falling": ramp[::-1].copy(),
        "class_gain": np.r_[20, np.zeros(79)].astype("f4"),
        "class_bias": np.full(80, -10, "f4"),
        # Maps (x2, 1 - x1, y2, 1 - y1) to the center and size.
        "box_matrix": np.array([[0.5, 0, 1, 0], [-0.5, 0, 1, 0], [0, 0.5, 0, 1], [0, -0.5, 0, 1]], "f4"),
        "box_bias": np.array([0.5, 0.5, -1, -1], "f4"),
    }
    nodes = [make_node("Round", ["pixel_values"], ["mask"])]
    extent_names = []
    for name, reduced_axis in (("x", 2), ("y", 3)):
        nodes.append(make_node("ReduceMax", ["mask"], [name], axes=[reduced_axis], keepdims=0))
        for direction in ("rising", "falling"):
            extent_names.append(f"{name}_{direction}_max")
            nodes.append(make_node("Mul", [name, direction], [f"{name}_{direction}"]))
            nodes.append(make_node("ReduceMax", [f"{name}_{direction}"], [extent_names[-1]], axes=[2]))
    nodes += [
        make_node("Concat", extent_names, ["extents"], axis=2),
        make_node("MatMul", ["extents", "box_matrix"], ["unbiased_boxes"]),
        make_node("Add", ["unbiased_boxes", "box_bias"], ["pred_boxes"]),
        make_node("ReduceMax", ["x"], ["is_present"], axes=[2]),
        make_node("Mul", ["is_present", "class_gain"], ["unbiased_logits"]),
        make_node("Add", ["unbiased_logits", "class_bias"], ["logits"]),
    ]
    outputs = {"logits": ["batch", 3, 80], "pred_boxes": ["batch", 3, 4]}
    return _save_model(path, nodes, DFINE_INPUTS, outputs, constants)


def write_midas(path):
    """Write a MiDaS stub whose inverse depth is the brightness."""
    nodes = [make_node("ReduceMean", ["image"], ["inverse_depth"], axes=[1], keepdims=0)]
    return _save_model(path, nodes, {"image": [1, 3, 256, 256]}, {"inverse_depth": [1, 256, 256]}, {})
