"""Loss functions of the detector and the keypoint network."""

import torch
from torch import Tensor
from torch.nn import functional

from training.networks_2d.crops import CropBatch
from training.networks_2d.models import DETECTOR_STRIDES, JOINT_COUNT, KeypointNetwork
from training.networks_2d.mosaics import MosaicBatch, find_tiles
from training.networks_2d.sampling import compute_area, compute_iou

ASSIGNED_CELL_COUNT = 10
CROWD_BACKGROUND_WEIGHT = 0.15
"""Of unassigned cells in an image with unlabelled people, which would teach the detector to ignore crowds."""
HEATMAP_TARGET_SIGMA = 3.5  # Crop pixels.


def decode_detections(outputs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Return logits (B, A), boxes (B, A, 4) and cell centers (A, 2)."""
    logits = []
    boxes = []
    centers = []
    for output, stride in zip(outputs, DETECTOR_STRIDES, strict=True):
        rows, columns = torch.meshgrid(torch.arange(output.shape[2]), torch.arange(output.shape[3]), indexing="ij")
        centers.append((torch.stack([columns, rows], -1).reshape(-1, 2) + 0.5) * stride)
        values = output.float().flatten(2).transpose(1, 2)
        distances = values[..., 1:].clamp(max=5).exp() * stride
        boxes.append(torch.cat([centers[-1] - distances[..., :2], centers[-1] + distances[..., 2:]], -1))
        logits.append(values[..., 0])
    return torch.cat(logits, 1), torch.cat(boxes, 1), torch.cat(centers)


def assign_targets(logits: Tensor, boxes: Tensor, centers: Tensor, true_boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment. Return each cell's target score (B, A) and target box (B, A, 4)."""
    truth = true_boxes[:, :, None]
    # A box narrower than the finest stride would contain no cell center.
    radii = ((truth[..., 2:] - truth[..., :2]) / 2).clamp(min=DETECTOR_STRIDES[0] / 2)
    offsets = (centers - (truth[..., :2] + truth[..., 2:]) / 2).abs()
    is_inside = (offsets[..., 0] < radii[..., 0]) & (offsets[..., 1] < radii[..., 1])
    iou = compute_iou(truth, boxes[:, None]) * is_inside
    alignment = logits.sigmoid()[:, None].sqrt() * iou**6
    # The margin keeps the last candidate when a compiler recomputes `alignment` with other rounding.
    threshold = 0.9999 * alignment.topk(ASSIGNED_CELL_COUNT, -1).values[..., -1:]
    is_candidate = (alignment >= threshold) & (alignment > 0)
    owner = (iou * is_candidate).argmax(1)
    is_assigned = is_candidate & (owner[:, None] == torch.arange(truth.shape[1])[:, None])
    alignment = alignment * is_assigned
    scores = alignment / (alignment.amax(-1, keepdim=True) + 1e-12) * (iou * is_assigned).amax(-1, keepdim=True)
    return scores.amax(1), true_boxes.gather(1, owner[..., None].expand(-1, -1, 4))


def compute_detector_loss(outputs: list[Tensor], batch: MosaicBatch) -> tuple[Tensor, Tensor]:
    """Return the total loss, and its score and generalized IoU terms."""
    logits, boxes, centers = decode_detections(outputs)
    target_scores, target_boxes = assign_targets(logits.detach(), boxes.detach(), centers, batch.boxes)
    normalizer = target_scores.sum().clamp(min=1)
    tiles = find_tiles(centers[:, 0], centers[:, 1], batch.centers[:, :1], batch.centers[:, 1:])
    weights = torch.where(batch.has_crowd.gather(1, tiles) & (target_scores == 0), CROWD_BACKGROUND_WEIGHT, 1.0)
    score_loss = (
        functional.binary_cross_entropy_with_logits(logits, target_scores, weights, reduction="sum") / normalizer
    )
    iou = compute_iou(boxes, target_boxes)
    hull = torch.cat([torch.minimum(boxes, target_boxes)[..., :2], torch.maximum(boxes, target_boxes)[..., 2:]], -1)
    union = (compute_area(boxes) + compute_area(target_boxes)) / (1 + iou)
    box_loss = (target_scores * (2 - iou - union / (compute_area(hull) + 1e-6))).sum() / normalizer
    return score_loss + 6 * box_loss, torch.stack([score_loss, box_loss]).detach()


def compute_keypoint_loss(
    network: KeypointNetwork, outputs: tuple[Tensor, Tensor, Tensor], batch: CropBatch
) -> tuple[Tensor, Tensor]:
    """Return the total loss, and its heatmap, offset, Laplace scale, visibility and person terms."""
    _, points, is_locatable, is_visible, person_target = batch
    heatmaps, attributes, person_logits = outputs
    points = points.clamp(-50, 250)
    weights = is_locatable * torch.where(torch.arange(points.shape[1]) < JOINT_COUNT, 1.0, 0.5)
    weights = weights / weights.sum().clamp(min=1)
    target = (-network.compute_squared_distances(points) / (2 * HEATMAP_TARGET_SIGMA**2)).softmax(-1)
    heatmap_loss = -(weights * (target * heatmaps.log_softmax(-1)).sum(-1)).sum()
    error = (network.decode_points(heatmaps) - points).abs().mean(-1)
    offset_loss = (weights * torch.log1p(error / 2)).sum()
    log_scale = attributes[..., 0].clamp(-3, 6)
    scale_loss = (weights * (log_scale + error.detach() / log_scale.exp())).sum()
    flags = torch.stack([is_locatable, is_visible], -1)[:, :JOINT_COUNT].float()
    flag_losses = functional.binary_cross_entropy_with_logits(attributes[:, :JOINT_COUNT, 1:], flags, reduction="none")
    flag_loss = (flag_losses.mean((1, 2)) * ((person_target == 0) | is_locatable.any(1))).mean()
    person_loss = functional.binary_cross_entropy_with_logits(person_logits, person_target)
    terms = torch.stack([heatmap_loss, offset_loss, scale_loss, flag_loss, person_loss])
    return heatmap_loss + 0.7 * offset_loss + 0.15 * scale_loss + 0.5 * flag_loss + 0.3 * person_loss, terms.detach()
