"""Builds the ONNX graph of DETR-R50 from its published checkpoint, so that running it does not need torch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from hierpose_ros.utils.arrays import Array

_BACKBONE_PREFIX = "model.backbone.conv_encoder.model"
_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_BATCH_NORM_EPSILON = 1e-5
_LAYER_COUNT = 6
_HEAD_COUNT = 8
_EMBEDDING_SIZE = 256
_HEAD_SIZE = _EMBEDDING_SIZE // _HEAD_COUNT
_QUERY_COUNT = 100
_CLASS_COUNT = 92


class _GraphBuilder:
    """Each `add_*` method appends nodes and returns the name of its output tensor.

    Tensors are passed by name. A `prefix` is the name of a module in the checkpoint.
    """

    def __init__(self, weights: dict[str, Array]) -> None:
        self._weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def add_node(self, operator_type: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        """Append one operator. Inputs that are arrays become initializers."""
        input_names = [value if isinstance(value, str) else self.add_initializer(value) for value in inputs]
        output = output or f"{operator_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator_type, input_names, [output], **attributes))
        return output

    def add_initializer(self, value: Array) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(value.astype("f4" if value.dtype.kind == "f" else "i8"), name))
        return name

    def get_weight_and_bias(self, prefix: str) -> tuple[Array, Array]:
        return self._weights[f"{prefix}.weight"], self._weights[f"{prefix}.bias"]

    def add_convolution(self, features: str, prefix: str, norm_prefix: str, stride: int = 1) -> str:
        """Append a convolution with the batch normalization `norm_prefix` folded into it."""
        gain, bias = self.get_weight_and_bias(norm_prefix)
        gain = gain / np.sqrt(self._weights[f"{norm_prefix}.running_var"] + _BATCH_NORM_EPSILON)
        weight = self._weights[f"{prefix}.weight"] * gain[:, None, None, None]
        bias = bias - gain * self._weights[f"{norm_prefix}.running_mean"]
        return self.add_node("Conv", features, weight, bias, strides=[stride] * 2, pads=[weight.shape[-1] // 2] * 4)

    def add_bottleneck(self, features: str, prefix: str, stride: int) -> str:
        residual = self.add_node("Relu", self.add_convolution(features, f"{prefix}.conv1", f"{prefix}.bn1"))
        residual = self.add_node("Relu", self.add_convolution(residual, f"{prefix}.conv2", f"{prefix}.bn2", stride))
        residual = self.add_convolution(residual, f"{prefix}.conv3", f"{prefix}.bn3")
        if f"{prefix}.downsample.0.weight" in self._weights:
            features = self.add_convolution(features, f"{prefix}.downsample.0", f"{prefix}.downsample.1", stride)
        return self.add_node("Relu", self.add_node("Add", residual, features))

    def add_backbone(self, pixels: str) -> str:
        """Append ResNet-50 and the projection of its output to _EMBEDDING_SIZE channels."""
        features = self.add_convolution(pixels, f"{_BACKBONE_PREFIX}.conv1", f"{_BACKBONE_PREFIX}.bn1", stride=2)
        features = self.add_node("Relu", features)
        features = self.add_node("MaxPool", features, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, block_count in enumerate(_BLOCKS_PER_STAGE, 1):
            for block in range(block_count):
                stride = 2 if stage > 1 and block == 0 else 1
                features = self.add_bottleneck(features, f"{_BACKBONE_PREFIX}.layer{stage}.{block}", stride)
        return self.add_node("Conv", features, *self.get_weight_and_bias("model.input_projection"))

    def add_position_encoding(self, feature_map: str) -> str:
        """Append the (1, 256, rows, columns) sinusoidal encoding of row and column, each normalized to 2 pi."""
        ones = self.add_node("Expand", np.ones((1, 1, 1, 1)), self.add_node("Shape", feature_map, start=2))
        channels = np.arange(_EMBEDDING_SIZE // 2)[:, None, None]
        frequencies = 2 * np.pi / 10000 ** (channels // 2 * 4 / _EMBEDDING_SIZE)
        phases = channels % 2 * np.pi / 2
        encodings = []
        for axis in (2, 3):
            positions = self.add_node("CumSum", ones, np.array(axis))
            positions = self.add_node("Div", positions, self.add_node("ReduceMax", positions, axes=[axis]))
            angles = self.add_node("Add", self.add_node("Mul", positions, frequencies), phases)
            encodings.append(self.add_node("Sin", angles))
        return self.add_node("Concat", *encodings, axis=1)

    def add_flatten(self, feature_map: str) -> str:
        """Append the conversion of a (1, 256, rows, columns) feature map to (1, rows * columns, 256) tokens."""
        flattened = self.add_node("Reshape", feature_map, np.array([1, _EMBEDDING_SIZE, -1]))
        return self.add_node("Transpose", flattened, perm=[0, 2, 1])

    def add_linear(self, tokens: str, prefix: str) -> str:
        weight, bias = self.get_weight_and_bias(prefix)
        return self.add_node("Add", self.add_node("MatMul", tokens, weight.T), bias)

    def add_residual_norm(self, tokens: str, residual: str, prefix: str) -> str:
        total = self.add_node("Add", tokens, residual)
        return self.add_node("LayerNormalization", total, *self.get_weight_and_bias(prefix))

    def add_head_projection(self, tokens: str, prefix: str, permutation: list[int]) -> str:
        """Append a linear layer whose output is split into (1, tokens, heads, head size) and then transposed."""
        heads = self.add_node("Reshape", self.add_linear(tokens, prefix), np.array([1, -1, _HEAD_COUNT, _HEAD_SIZE]))
        return self.add_node("Transpose", heads, perm=permutation)

    def add_attention(self, tokens: str, positions: str, context: str, context_positions: str, prefix: str) -> str:
        """Append multi-head attention from `tokens` to `context`, with its residual connection and normalization."""
        query = self.add_head_projection(self.add_node("Add", tokens, positions), f"{prefix}.q_proj", [0, 2, 1, 3])
        encoded_context = self.add_node("Add", context, context_positions)
        key = self.add_head_projection(encoded_context, f"{prefix}.k_proj", [0, 2, 3, 1])
        logits = self.add_node("Mul", self.add_node("MatMul", query, key), np.array(_HEAD_SIZE**-0.5))
        attention = self.add_node("Softmax", logits, axis=-1)
        value = self.add_head_projection(context, f"{prefix}.v_proj", [0, 2, 1, 3])
        heads = self.add_node("Transpose", self.add_node("MatMul", attention, value), perm=[0, 2, 1, 3])
        merged = self.add_node("Reshape", heads, np.array([1, -1, _EMBEDDING_SIZE]))
        return self.add_residual_norm(tokens, self.add_linear(merged, f"{prefix}.out_proj"), f"{prefix}_layer_norm")

    def add_feed_forward(self, tokens: str, prefix: str) -> str:
        hidden = self.add_node("Relu", self.add_linear(tokens, f"{prefix}.fc1"))
        return self.add_residual_norm(tokens, self.add_linear(hidden, f"{prefix}.fc2"), f"{prefix}.final_layer_norm")

    def add_transformer(self, feature_map: str) -> str:
        memory = self.add_flatten(feature_map)
        positions = self.add_flatten(self.add_position_encoding(feature_map))
        for layer in range(_LAYER_COUNT):
            prefix = f"model.encoder.layers.{layer}"
            memory = self.add_attention(memory, positions, memory, positions, f"{prefix}.self_attn")
            memory = self.add_feed_forward(memory, prefix)
        queries = self.add_node("Identity", self._weights["model.query_position_embeddings.weight"][None])
        tokens = self.add_node("Identity", np.zeros((1, _QUERY_COUNT, _EMBEDDING_SIZE)))
        for layer in range(_LAYER_COUNT):
            prefix = f"model.decoder.layers.{layer}"
            tokens = self.add_attention(tokens, queries, tokens, queries, f"{prefix}.self_attn")
            tokens = self.add_attention(tokens, queries, memory, positions, f"{prefix}.encoder_attn")
            tokens = self.add_feed_forward(tokens, prefix)
        return self.add_node("LayerNormalization", tokens, *self.get_weight_and_bias("model.decoder.layernorm"))

    def add_prediction_heads(self, tokens: str) -> None:
        """Append the outputs `logits` and `pred_boxes`."""
        self.add_node("Identity", self.add_linear(tokens, "class_labels_classifier"), output="logits")
        for layer in range(2):
            tokens = self.add_node("Relu", self.add_linear(tokens, f"bbox_predictor.layers.{layer}"))
        self.add_node("Sigmoid", self.add_linear(tokens, "bbox_predictor.layers.2"), output="pred_boxes")


def build_detr(checkpoint: Path) -> bytes:
    """Return the serialized ONNX model, with dynamic image size, of the safetensors file `checkpoint`."""
    builder = _GraphBuilder(load_file(checkpoint))
    builder.add_prediction_heads(builder.add_transformer(builder.add_backbone("pixel_values")))
    inputs = [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, [1, 3, "height", "width"])]
    outputs = [
        helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, _QUERY_COUNT, _CLASS_COUNT]),
        helper.make_tensor_value_info("pred_boxes", TensorProto.FLOAT, [1, _QUERY_COUNT, 4]),
    ]
    graph = helper.make_graph(builder.nodes, "detr-resnet-50", inputs, outputs, builder.initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
