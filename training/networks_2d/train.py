"""Train one network until a deadline, at which the learning rate reaches zero.

    python -m training.networks_2d.train {detector,keypoints} DATA_DIRECTORY OUTPUT_DIRECTORY --minutes 25

DATA_DIRECTORY is pack_coco's output. Checkpoints are written at every report; --resume starts from one.
"""

import argparse
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from training.networks_2d.crops import CropBatch, sample_crops
from training.networks_2d.dataset import CocoDataset
from training.networks_2d.losses import compute_detector_loss, compute_keypoint_loss
from training.networks_2d.models import CROP_SIZES, JOINT_COUNT, KeypointNetwork, PersonDetector
from training.networks_2d.mosaics import MosaicBatch, sample_mosaics
from training.networks_2d.optimizer import MuonOptimizer

HAS_GPU = torch.cuda.is_available()
PEAK_LEARNING_RATE = 2e-3
WARM_UP_STEP_COUNT = 200
DECAY_FRACTION = 0.75
"""The final fraction of the run, over which the learning rate falls linearly."""
REPORT_PERIOD_S = 60 if HAS_GPU else 600
OKS_SIGMAS = [
    0.026,
    0.025,
    0.025,
    0.035,
    0.035,
    0.079,
    0.079,
    0.072,
    0.072,
    0.062,
    0.062,
    0.107,
    0.107,
    0.087,
    0.087,
    0.089,
    0.089,
]

compile_on_gpu = torch.compile(dynamic=False, disable=not HAS_GPU)


def run_network(network: nn.Module, images: Tensor) -> tuple[Tensor, ...]:
    with torch.autocast("cuda", torch.bfloat16, enabled=HAS_GPU):
        return network(images.contiguous(memory_format=torch.channels_last))


@compile_on_gpu
def evaluate_detector_loss(network: PersonDetector, batch: MosaicBatch) -> tuple[Tensor, Tensor]:
    return compute_detector_loss(run_network(network, batch.images), batch)


@compile_on_gpu
def evaluate_keypoint_loss(network: KeypointNetwork, batch: CropBatch) -> tuple[Tensor, Tensor]:
    return compute_keypoint_loss(network, run_network(network, batch.crops), batch)


def draw_indices(weights: Tensor, count: int) -> Tensor:
    cumulative = weights.double().cumsum(0)
    return torch.searchsorted(cumulative, cumulative[-1] * torch.rand(count, dtype=torch.float64))


class DetectorTask:
    batch_size = 160 if HAS_GPU else 8

    def __init__(self, dataset: CocoDataset, checkpoint: dict[str, Tensor] | None) -> None:
        self._dataset = dataset
        self.networks = nn.ModuleDict({"detector": PersonDetector()}).to(memory_format=torch.channels_last)
        if checkpoint:
            self.networks["detector"].load_state_dict(checkpoint)
        boxes = dataset.labels["image_boxes"]
        sides = (boxes[..., 2:] - boxes[..., :2]) * dataset.labels["image_sizes"][:, None]
        standing_count = (sides[..., 1] > 1.8 * sides[..., 0]).sum(1)
        resolution = dataset.labels["stored_sizes"].amax(1) / 256
        self._weights = (1 + 0.25 * standing_count) * resolution * ~dataset.is_held_out

    def accumulate_gradients(self) -> Tensor:
        image_indices = draw_indices(self._weights[: self._dataset.loaded_count], 4 * self.batch_size)
        batch = sample_mosaics(self._dataset, image_indices.reshape(-1, 4))
        loss, terms = evaluate_detector_loss(self.networks["detector"], batch)
        loss.backward()
        return terms

    def validate(self) -> str:
        return ""


class KeypointTask:
    """Each step takes one batch at each crop size. A CPU trains only the small size, which costs a third of both."""

    batch_size = 256 if HAS_GPU else 48
    size_names = tuple(CROP_SIZES) if HAS_GPU else ("small",)

    def __init__(self, dataset: CocoDataset, checkpoint: dict[str, Tensor] | None) -> None:
        self._dataset = dataset
        networks = {f"keypoints_{name}": KeypointNetwork(CROP_SIZES[name]) for name in self.size_names}
        self.networks = nn.ModuleDict(networks).to(memory_format=torch.channels_last)
        for network in networks.values():
            if checkpoint:
                network.load_weights(checkpoint)
            else:
                network.backbone.load_imagenet_weights()
            network.share_parameters(networks["keypoints_small"])

        labels = dataset.labels
        self._image_indices = labels["image_indices"]
        box_sides = labels["instance_boxes"][:, 2:] - labels["instance_boxes"][:, :2]
        self._stored_sides = (box_sides * labels["stored_sizes"][self._image_indices]).amax(1)
        labelled_count = (labels["instance_keypoints"][..., 2] > 0).sum(1)
        self._weights = (labelled_count / 12).clamp(0.25, 1.0) * ~dataset.is_held_out[self._image_indices]

    def accumulate_gradients(self) -> Tensor:
        weights = self._weights * (self._image_indices < self._dataset.loaded_count)
        all_terms = []
        for network in self.networks.values():
            # People who fill the crop with real detail are drawn more often.
            detail = (self._stored_sides / (0.55 * network.crop_size[1])).clamp(0.3, 2.0)
            indices = draw_indices(weights * detail, self.batch_size)
            loss, terms = evaluate_keypoint_loss(network, sample_crops(self._dataset, indices, network.crop_size, 1.0))
            (loss / len(self.networks)).backward()
            all_terms.append(terms)
        return torch.cat(all_terms)

    @torch.no_grad()
    def validate(self) -> str:
        """Return each network's mean OKS on held-out people of the loaded shards."""
        is_usable = self._dataset.is_held_out[self._image_indices] & (self._image_indices < self._dataset.loaded_count)
        indices = is_usable.nonzero()[:, 0]
        indices = indices[torch.arange(self.batch_size) % len(indices)]
        scores = []
        for network in self.networks.values():
            with torch.enable_grad():  # Keeps the compiled sampler from compiling again.
                batch = sample_crops(self._dataset, indices, network.crop_size, 0.0)
            predicted = network.eval().decode_points(network(batch.crops)[0])
            network.train()
            areas = 0.53 * (batch.points[:, -1] - batch.points[:, -2]).prod(-1, keepdim=True)
            squared_errors = (predicted - batch.points).square().sum(-1)[:, :JOINT_COUNT]
            similarity = (-squared_errors / (8 * areas * torch.tensor(OKS_SIGMAS) ** 2)).exp()
            is_scored = batch.is_locatable[:, :JOINT_COUNT]
            scores.append(((similarity * is_scored).sum(1) / is_scored.sum(1)).nanmean().item())
        return "held-out OKS " + ", ".join(f"{score:.3f}" for score in scores)


def save_checkpoints(networks: nn.ModuleDict, output_directory: Path) -> None:
    """Write each network's state, with the weight matrices in float16."""
    for name, network in networks.items():
        state = {
            key: value.cpu().half() if value.ndim > 1 else value.cpu() for key, value in network.state_dict().items()
        }
        torch.save(state, output_directory / f"{name}.partial")
        (output_directory / f"{name}.partial").replace(output_directory / f"{name}.pt")


def train(task: DetectorTask | KeypointTask, dataset: CocoDataset, output_directory: Path, deadline: float) -> None:
    optimizer = MuonOptimizer(task.networks)
    task.accumulate_gradients()  # Compiles, which must not count toward the schedule.
    start_time = time.time()
    report_time = start_time + REPORT_PERIOD_S / 4
    step_count = 0
    history = []
    progress = 0.0
    while progress < 1:
        task.networks.zero_grad()
        terms = task.accumulate_gradients()
        gradient_norm = nn.utils.clip_grad_norm_(task.networks.parameters(), 10.0)
        step_count += 1
        progress = (time.time() - start_time) / max(deadline - start_time, 1)
        if torch.isfinite(gradient_norm):
            factor = min(step_count / WARM_UP_STEP_COUNT, 1, (1 - progress) / DECAY_FRACTION)
            optimizer.step(PEAK_LEARNING_RATE * max(factor, 0))
        history.append(terms)
        if time.time() > report_time or progress >= 1:
            report_time = time.time() + REPORT_PERIOD_S
            losses = " ".join(f"{value:.3f}" for value in torch.stack(history).mean(0).tolist())
            status = f"{progress:.0%}, step {step_count}, {dataset.loaded_count} images, losses {losses}"
            print(status, task.validate(), flush=True)
            save_checkpoints(task.networks, output_directory)
            history.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["detector", "keypoints"])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--resume", type=Path, help="a checkpoint to start from")
    parser.add_argument("--shards", type=int, help="load only this many shards; each takes about 1.2 GB")
    arguments = parser.parse_args()
    deadline = time.time() + 60 * arguments.minutes

    torch.manual_seed(int(deadline))  # A resumed run must not draw an earlier run's batches again.
    torch.backends.cuda.enable_flash_sdp(HAS_GPU)  # The CPU flash kernel's backward pass doubles the step time.
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    torch.set_default_device("cuda" if HAS_GPU else "cpu")
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    dataset = CocoDataset(arguments.data_directory, arguments.shards)
    checkpoint = torch.load(arguments.resume) if arguments.resume else None
    task = (DetectorTask if arguments.task == "detector" else KeypointTask)(dataset, checkpoint)
    while not dataset.loaded_count:
        time.sleep(0.2)
    train(task, dataset, arguments.output_directory, deadline)


if __name__ == "__main__":
    main()
