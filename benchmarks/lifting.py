"""Monocular lifting: accuracy, ablations and speed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import process_time

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

from benchmarks import datasets
from benchmarks.baselines import lift_by_pnp_and_powell
from benchmarks.running import measure_cpu_ms, print_header, print_row, run_pipeline
from benchmarks.scores import Line
from benchmarks.simulation import Actor, make_frames, sample_motion, simulate_actor
from hierpose_ros.body.bones import compute_bone_lengths
from hierpose_ros.body.skeleton import LIMB_JOINTS, TORSO, compute_mid_hip
from hierpose_ros.config import LiftingSettings, Settings
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import make_footprint_from_camera
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.lifting.smoother import smooth_tracks
from hierpose_ros.lifting.stage import LiftingResult
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.pipeline.warm_up import warm_up_lifting
from hierpose_ros.records import Frame, Person3D
from hierpose_ros.utils.arrays import Array, compute_norm, dot
from training.motion import MotionLibrary

FPS = 30
CAMERA = Camera.from_fov(70, 1280, 720)
WORLD_FROM_CAMERA = make_footprint_from_camera(Rotation.from_euler("x", 12, degrees=True).apply([0, -1, 0]), 2.0)
KNOWN_FLOOR = {"ground.floor": 0}
_LIMB_BONES = slice(6, None)  # Of `compute_bone_lengths`.


def benchmark_shelf(data_directory: Path) -> None:
    """Print the baseline and the ablations, each as the mean of Shelf's three cameras."""
    sequences = [sequence for sequence in datasets.list_sequences(data_directory).values() if sequence.group == "shelf"]

    def run_cameras(overrides: Mapping[str, object], *, smooth: bool = False) -> list[list[Line]]:
        return [
            run_pipeline(sequence.inputs, {**sequence.settings, **overrides}, smooth=smooth).lines
            for sequence in sequences
        ]

    def print_scores(name: str, lines_by_camera: list[list[Line]]) -> None:
        scores = [sequence.score(lines) for sequence, lines in zip(sequences, lines_by_camera, strict=True)]
        means = [np.mean([row[key] for row in scores]) for key in ("mpjpe", "pa_mpjpe", "root_error")]
        print_row(name, *(f"{mean:.1f}" for mean in means))

    frames_by_camera = [
        list(CameraSource(sequence.inputs[0], Settings.from_flat(sequence.settings))) for sequence in sequences
    ]
    default_lines = run_cameras({})
    print_header("Shelf, one view", "MPJPE", "PA-MPJPE", "Root error")
    print_scores("Baseline: PnP and Powell, every tenth frame", list(map(_run_baseline, frames_by_camera)))
    print_scores("Default", default_lines)
    print_scores("`--smooth`", run_cameras({}, smooth=True))
    print_scores("`--floor 0`", run_cameras(KNOWN_FLOOR))
    terms = [name for name in LiftingSettings.model_fields if name != "prior"]
    for disabled_terms in [*([term] for term in terms), ["prior"], *(["prior", term] for term in terms)]:
        name = "Without " + " and ".join(f"`{term}`" for term in disabled_terms)
        print_scores(name, run_cameras({f"lifting.{term}": False for term in disabled_terms}))

    detection_count = sum(len(frame.keypoints) for frames in frames_by_camera for frame in frames)
    published_count = sum(person["observed"] for lines in default_lines for line in lines for person in line["people"])
    variations = 100 * np.concatenate([_compute_bone_variations(lines) for lines in default_lines])
    print(f"\nOf OpenPose's {detection_count} detections, {published_count / detection_count:.3f} are published.")
    print(f"After two seconds, bone lengths vary by {variations.mean():.2f} %, and at most {variations.max():.2f} %.")


def benchmark_unseen_subjects(data_directory: Path) -> None:
    """Print accuracy, smoothness and covariance coverage on the CMU subjects that the prior was not trained on."""
    actors = _simulate_actors(data_directory, np.random.default_rng(1).uniform((4.5, -1.5), (10, 1.5), (60, 2)), 100)
    print_header(
        "Unseen CMU subjects, simulated", "MPJPE", "Jitter", "Lag", "In 95 % region", "By `joint_sigma`", "Bone change"
    )
    variants = (
        ("Each frame alone", {"lifting.temporal": False}, False),
        ("Default", {}, False),
        ("`--smooth`", {}, True),
    )
    for name, overrides, smooth in variants:
        tracks = [(actor, people) for actor in actors if all(people := _lift_actor(actor, overrides, smooth=smooth))]
        truth = np.array([actor.joints - compute_mid_hip(actor.joints)[:, None] for actor, _ in tracks])
        joints, positions, covariances, sigmas = (
            np.array([[getattr(person, field) for person in people] for _, people in tracks])
            for field in ("joints", "position", "joint_covariances", "joint_sigma")
        )
        errors = (joints - positions[:, :, None] - truth)[:, :, LIMB_JOINTS]
        velocities = np.gradient(truth[:, :, LIMB_JOINTS], axis=1)
        # The least-squares delay that explains the errors, after removing each track's bias.
        lag_frames = -dot(errors - errors.mean(1, keepdims=True), velocities).sum() / dot(velocities, velocities).sum()
        mahalanobis_squared = dot(errors, np.linalg.solve(covariances[:, :, LIMB_JOINTS], errors[..., None])[..., 0])
        gate = chi2.ppf(0.95, df=3)
        bone_lengths = compute_bone_lengths(joints[:, 2 * FPS :])[..., _LIMB_BONES]
        print_row(
            name,
            f"{1000 * compute_norm(errors).mean():.1f}",
            f"{1000 * compute_norm(np.diff(errors, 2, axis=1)).mean():.1f}",
            f"{lag_frames:.2f}",
            f"{100 * (mahalanobis_squared < gate).mean():.1f} %",
            f"{100 * (compute_norm(errors) < np.sqrt(gate) * sigmas[:, :, LIMB_JOINTS]).mean():.1f} %",
            f"{100 * (bone_lengths.std(1) / bone_lengths.mean(1)).mean():.2f} %",
        )


def benchmark_speed(data_directory: Path) -> None:
    """Print the lifting stage's CPU time against the baseline's, and the smoother's against the track length."""
    warm_up_lifting(Settings())
    positions = np.array([(9 + 2.5 * (index // 10), (index % 10 - 4.5) * 1.1) for index in range(50)])
    actors = _simulate_actors(data_directory, positions, 150)
    samples = [keypoints for actor in actors[:10] for keypoints in actor.keypoints[::30] if _has_torso(keypoints)]
    baseline_ms = measure_cpu_ms(lambda keypoints: lift_by_pnp_and_powell(keypoints, CAMERA), samples)
    print_header("Lifting stage", "People", "ms a person", "Times faster")
    print_row("Baseline: PnP and Powell", "1", f"{baseline_ms:.1f}", "1")
    cases = [("Default", person_count, KNOWN_FLOOR) for person_count in (1, 10, 25, 50)]
    cases += [("Floor unknown", 10, {}), ("Without `prior`", 10, KNOWN_FLOOR | {"lifting.prior": False})]
    for name, person_count, settings in cases:
        keypoints = np.stack([actor.keypoints for actor in actors[:person_count]], axis=1)
        pipeline, results = _lift_keypoints(keypoints, settings)
        person_ms = 1000 * pipeline.timer.totals_s["lifting"] / len(results) / person_count
        print_row(name, str(person_count), f"{person_ms:.3f}", f"{baseline_ms / person_ms:.0f}")

    print_header("`--smooth`, frames in the track", "ms a frame")
    for repeat_count in (2, 20):
        keypoints = np.concatenate([actors[4].keypoints, actors[4].keypoints[::-1]] * repeat_count)
        pipeline, results = _lift_keypoints(keypoints[:, None], KNOWN_FLOOR)
        list(smooth_tracks(results[:10], pipeline.lifting))  # Compiles the smoother's kernels.
        start_s = process_time()
        list(smooth_tracks(results, pipeline.lifting))
        print_row(str(len(results)), f"{1000 * (process_time() - start_s) / len(results):.2f}")


def _has_torso(keypoints: Array) -> bool:
    return bool(keypoints[TORSO, 2].all())


def _run_baseline(frames: Sequence[Frame]) -> list[Line]:
    """Lift every tenth frame with the baseline, in the optical frame."""
    lines = []
    for index in range(0, len(frames), 10):
        frame = frames[index]
        people = [
            {"id": person_index, "joints": lift_by_pnp_and_powell(keypoints, frame.camera)}
            for person_index, keypoints in enumerate(filter(_has_torso, frame.keypoints))
        ]
        lines.append({"frame": index, "cameras": {frame.camera.name: np.eye(4)}, "people": people})
    return lines


def _compute_bone_variations(lines: list[Line]) -> list[float]:
    """Return the limb bones' mean coefficient of variation in each track, after its first 50 frames."""
    tracks = defaultdict(list)
    for line in lines:
        for person in line["people"]:
            tracks[person["id"]].append(person["joints"])
    long_tracks = [np.array(track[50:]) for track in tracks.values() if len(track) > 60]
    bone_lengths = [compute_bone_lengths(track)[:, _LIMB_BONES] for track in long_tracks]
    return [(lengths.std(0) / lengths.mean(0)).mean() for lengths in bone_lengths]


def _simulate_actors(data_directory: Path, positions: Array, frame_count: int) -> list[Actor]:
    """Return an actor with a random clip, stature and heading at each of `positions` (N, 2)."""
    library = MotionLibrary(data_directory / "cmu_mocap", validation=True)
    rng = np.random.default_rng(0)
    poses = np.tile(WORLD_FROM_CAMERA, (frame_count, 1, 1))
    actors = []
    for position in positions:
        stature = rng.normal(1.72, 0.09)
        rotation = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
        joints = stature * sample_motion(library, rng, np.arange(frame_count) / FPS) @ rotation.T + (*position, 0)
        actors.append(simulate_actor(joints, stature, CAMERA, poses, rng))
    return actors


def _lift_keypoints(keypoints: Array, settings: Mapping[str, object]) -> tuple[MonocularPipeline, list[LiftingResult]]:
    """Run a new pipeline on `keypoints` (T, N, 17, 3), and return it with its results."""
    pipeline = MonocularPipeline(Settings.from_flat(settings))
    frames = make_frames(list(keypoints), CAMERA, np.tile(WORLD_FROM_CAMERA, (len(keypoints), 1, 1)), FPS)
    return pipeline, [pipeline.process([frame]).lifting for frame in frames]


def _lift_actor(actor: Actor, overrides: Mapping[str, object], *, smooth: bool) -> list[Person3D | None]:
    """Return the actor's estimate in each frame, or None where it is not observed."""
    pipeline, results = _lift_keypoints(actor.keypoints[:, None], {**KNOWN_FLOOR, **overrides})
    outputs = list(smooth_tracks(results, pipeline.lifting)) if smooth else [result.people for result in results]
    return [next((person for person in output.people if person.observed), None) for output in outputs]


PARTS = {"shelf": benchmark_shelf, "unseen_subjects": benchmark_unseen_subjects, "speed": benchmark_speed}
