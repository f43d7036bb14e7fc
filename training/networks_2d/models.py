"""The person detector and the top-down keypoint network. Both take RGB in [0, 1], NCHW."""

import math

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

DETECTOR_STRIDES = (8, 16, 32)
CROP_SIZES = {"small": (96, 128), "large": (144, 192)}
"""Width and height. The two networks share their weights, except position embeddings and batch norm statistics."""
CROP_MARGIN = 1.25
HEATMAP_STRIDE = 4
JOINT_COUNT = 17
POINT_COUNT = JOINT_COUNT + 2  # The joints, then the top-left and bottom-right corners of the person's box.
DECODE_WINDOW_SIGMA = 8.0  # Crop pixels.


def make_conv(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


def upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, hidden_channels: int, second_kernel_size: int = 3) -> None:
        super().__init__()
        self.first = make_conv(channels, hidden_channels)
        self.second = make_conv(hidden_channels, channels, second_kernel_size)[:2]
        nn.init.constant_(self.second[1].weight, 0.3)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(self.first(features)))


class TransformerBlock(nn.Module):
    def __init__(self, channels: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.attention_norm = nn.LayerNorm(channels)
        self.query_key_value = nn.Linear(channels, 3 * channels)
        self.projection = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 3 * channels), nn.GELU(), nn.Linear(3 * channels, channels)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        _, token_count, channels = tokens.shape
        packed = self.query_key_value(self.attention_norm(tokens))
        packed = packed.reshape(-1, token_count, 3, self.head_count, channels // self.head_count)
        attended = functional.scaled_dot_product_attention(*packed.permute(2, 0, 3, 1, 4).unbind(0))
        tokens = tokens + self.projection(attended.transpose(1, 2).reshape(-1, token_count, channels))
        return tokens + self.mlp(tokens)


class PersonDetector(nn.Module):
    """An anchor-free detector. Image sides must be multiples of 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stage8 = nn.Sequential(
            make_conv(3, 16, stride=2), make_conv(16, 32, stride=2), ResidualBlock(32, 32, 1),
            make_conv(32, 64, stride=2), ResidualBlock(64, 32), ResidualBlock(64, 32),
        )  # fmt: skip
        self.stage16 = nn.Sequential(make_conv(64, 128, stride=2), *(ResidualBlock(128, 64) for _ in range(3)))
        self.stage32 = nn.Sequential(make_conv(128, 192, stride=2), *(ResidualBlock(192, 96) for _ in range(2)))
        self.pool_input = make_conv(192, 96, 1)
        self.pool_output = make_conv(4 * 96, 128, 1)
        self.top_down16 = nn.Sequential(make_conv(256, 96, 1), ResidualBlock(96, 64))
        self.top_down8 = nn.Sequential(make_conv(160, 64, 1), ResidualBlock(64, 32))
        self.down32 = make_conv(96, 64, stride=2)
        self.bottom_up32 = nn.Sequential(make_conv(192, 128, 1), ResidualBlock(128, 96))
        self.heads = nn.ModuleList(
            nn.Sequential(make_conv(channels, hidden_channels), nn.Conv2d(hidden_channels, 5, 1))
            for channels, hidden_channels in ((64, 48), (96, 64), (128, 96))
        )
        for head in self.heads:
            head[1].bias.data = torch.tensor([-5.0, 0.3, 0.9, 0.3, 0.9])

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return (N, 5, H, W) per stride: a score logit, then log distances in strides to left, top, right, bottom."""
        features8 = self.stage8(images - 0.45)
        features16 = self.stage16(features8)
        pooled = [self.pool_input(self.stage32(features16))]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        features32 = self.pool_output(torch.cat(pooled, 1))
        features16 = self.top_down16(torch.cat([features16, upsample(features32)], 1))
        features8 = self.top_down8(torch.cat([features8, upsample(features16)], 1))
        features32 = self.bottom_up32(torch.cat([features32, self.down32(features16)], 1))
        return [head(features) for head, features in zip(self.heads, (features8, features16, features32), strict=True)]


class BasicBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.downsample = make_conv(in_channels, out_channels, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(features)))))
        return functional.relu(residual + self.downsample(features))


class Backbone(nn.Module):
    """ResNet-18 up to stride 16. The prompt mask enters at stride 8."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64), BasicBlock(64, 64))
        self.layer2 = nn.Sequential(BasicBlock(64, 128), BasicBlock(128, 128))
        self.layer3 = nn.Sequential(BasicBlock(128, 256), BasicBlock(256, 256))
        self.mask_embedding = nn.Parameter(torch.zeros(1, 128, 1, 1))

    def load_imagenet_weights(self) -> None:
        self.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), strict=False)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        stem = functional.relu(self.bn1(self.conv1((crops[:, :3] - 0.45) / 0.226)))
        features8 = self.layer2[0](self.layer1(functional.max_pool2d(stem, 3, 2, 1)))
        features8 = self.layer2[1](features8 + 5 * self.mask_embedding * functional.avg_pool2d(crops[:, 3:], 8))
        return features8, self.layer3(features8)


class KeypointNetwork(nn.Module):
    """Input (N, 4, H, W): the crop, and a fourth channel that is 1 inside the target person's box, else 0."""

    def __init__(self, crop_size: tuple[int, int]) -> None:
        super().__init__()
        self.crop_size = crop_size
        width, height = crop_size
        self.backbone = Backbone()
        self.reduce = make_conv(256, 192, 1)[:2]
        self.position_embedding = nn.Parameter(0.2 * torch.randn(1, height * width // 256, 192))
        self.transformer = nn.Sequential(*(TransformerBlock(192, 6) for _ in range(4)), nn.LayerNorm(192))
        self.expand = nn.Conv2d(192, 4 * 64, 1)
        self.decoder = nn.Sequential(make_conv(64 + 128, 96, 1), make_conv(96, 96))
        self.heatmap_head = nn.Conv2d(96, 4 * POINT_COUNT, 1)
        self.attribute_head = nn.Sequential(nn.Linear(96 + 192, 96), nn.ReLU())
        self.attribute_weights = nn.Parameter(torch.zeros(POINT_COUNT, 3, 96))
        self.attribute_biases = nn.Parameter(torch.tensor([math.log(6.0), 0.0, 0.0]).repeat(POINT_COUNT, 1))
        self.person_head = nn.Linear(192, 1)
        rows, columns = torch.meshgrid(
            torch.arange(height // HEATMAP_STRIDE), torch.arange(width // HEATMAP_STRIDE), indexing="ij"
        )
        cell_centers = (torch.stack([columns, rows], -1).reshape(-1, 2) + 0.5) * HEATMAP_STRIDE
        self.register_buffer("cell_centers", cell_centers, persistent=False)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return heatmap logits (N, 19, cells), attributes (N, 19, 3) and the person logit (N,).

        The attributes are the log Laplace scale in crop pixels, the logit of "locatable" and the logit of "visible".
        """
        features8, features16 = self.backbone(crops)
        tokens = self.transformer(self.reduce(features16).flatten(2).transpose(1, 2) + self.position_embedding)
        features16 = tokens.transpose(1, 2).reshape(-1, 192, self.crop_size[1] // 16, self.crop_size[0] // 16)
        features8 = self.decoder(torch.cat([functional.pixel_shuffle(self.expand(features16), 2), features8], 1))
        heatmaps = functional.pixel_shuffle(self.heatmap_head(features8), 2).float()
        attention = functional.avg_pool2d(heatmaps.detach(), 2).flatten(2).softmax(-1)
        summary = tokens.mean(1)
        point_features = attention @ features8.flatten(2).transpose(1, 2)
        hidden = self.attribute_head(torch.cat([point_features, summary[:, None].expand(-1, POINT_COUNT, -1)], -1))
        attributes = (hidden[:, :, None] * self.attribute_weights).sum(-1) + self.attribute_biases
        return heatmaps.flatten(2), attributes.float(), self.person_head(summary)[:, 0].float()

    def compute_squared_distances(self, points: Tensor) -> Tensor:
        return (self.cell_centers[:, 0] - points[..., :1]).square() + (
            self.cell_centers[:, 1] - points[..., 1:]
        ).square()

    def decode_points(self, heatmaps: Tensor) -> Tensor:
        """Return (N, 19, 2): each heatmap's mean inside a Gaussian window at its peak."""
        squared_distances = self.compute_squared_distances(self.cell_centers[heatmaps.argmax(-1)])
        weights = (heatmaps - squared_distances / (2 * DECODE_WINDOW_SIGMA**2)).softmax(-1)
        return torch.stack([(weights * self.cell_centers[:, axis]).sum(-1) for axis in (0, 1)], -1)

    def share_parameters(self, other: "KeypointNetwork") -> None:
        """Replace each parameter with `other`'s, where they have the same shape."""
        for module, other_module in zip(self.modules(), other.modules(), strict=True):
            for name, parameter in other_module.named_parameters(recurse=False):
                if parameter.shape == getattr(module, name).shape:
                    setattr(module, name, parameter)

    def load_weights(self, state: dict[str, Tensor]) -> None:
        """Load a checkpoint of any crop size with the same aspect ratio, by resampling its position embedding."""
        width, height = self.crop_size
        embedding = state["position_embedding"].float()
        row_count = round(math.sqrt(embedding.shape[1] * height / width))
        grid = embedding.transpose(1, 2).unflatten(2, (row_count, -1))
        grid = functional.interpolate(grid, (height // 16, width // 16), mode="bilinear")
        self.load_state_dict(state | {"position_embedding": grid.flatten(2).transpose(1, 2)})
