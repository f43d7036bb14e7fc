"""Pack CMU motion capture for `MotionLibrary`: python -m training.pack_cmu CMU_DIRECTORY OUTPUT_DIRECTORY

CMU_DIRECTORY is a clone of github.com/una-dinosauria/cmu-mocap: data/SUBJECT/CLIP.bvh and an index of descriptions.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial.transform import Rotation

from hierpose_ros.utils.arrays import Array, compute_norm, rotate_vectors

METERS_PER_UNIT = 0.056444
FRAME_STEP = 4
"""From 120 Hz to 30 Hz."""
MIN_FRAME_COUNT = 30
MAX_SECOND_DIFFERENCE_M = 0.2
"""A joint whose second difference between frames exceeds this has a marker dropout or swap."""

_Z_UP_FROM_Y_UP = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_LIMB_JOINT_NAMES = {
    "hip": "UpLeg", "knee": "Leg", "ankle": "Foot", "foot": "ToeBase",
    "shoulder": "Arm", "elbow": "ForeArm", "wrist": "Hand",
}  # fmt: skip
_BVH_JOINT_NAMES = {"pelvis": "Hips", "head_end": "HeadEnd"} | {
    f"{side[0].lower()}_{name}": side + bvh_name
    for side in ("Left", "Right")
    for name, bvh_name in _LIMB_JOINT_NAMES.items()
}


def read_bvh(path: Path) -> tuple[Array, Array]:
    """Return the joints (T, J, 3) of `_BVH_JOINT_NAMES` in meters with z up, and the head's forward axis (T, 3).

    The root has three translation channels, and every joint has rotations about z, y and x. Frame 0, a T-pose that the
    conversion added, is dropped.
    """
    hierarchy, motion = path.read_text().split("MOTION")
    channels = np.loadtxt(motion.strip().splitlines()[3::FRAME_STEP], ndmin=2)
    angles = iter(channels[:, 3:].reshape(len(channels), -1, 3).swapaxes(0, 1))
    positions = {"": channels[:, :3]}
    rotations = {"": np.eye(3)}
    offsets: dict[str, Array] = {}
    ancestors = [""]
    for keyword, *values in map(str.split, hierarchy.strip().splitlines()):
        if keyword in ("ROOT", "JOINT", "End"):
            ancestors.append(ancestors[-1] + "End" if keyword == "End" else values[0])
        elif keyword == "OFFSET":
            parent, name = ancestors[-2:]
            # The conversion lost the thorax, which starts at Spine1. It is about as long as the bone that ends there.
            offsets[name] = np.array(values, float) + (offsets[parent] if parent == "Spine1" else 0)
            positions[name] = positions[parent] + rotate_vectors(rotations[parent], offsets[name])
        elif keyword == "CHANNELS":
            parent, name = ancestors[-2:]
            rotations[name] = rotations[parent] @ Rotation.from_euler("ZYX", next(angles), degrees=True).as_matrix()
        elif keyword == "}":
            ancestors.pop()
    joints = METERS_PER_UNIT * np.stack([positions[name] for name in _BVH_JOINT_NAMES.values()], axis=1)
    return joints @ _Z_UP_FROM_Y_UP.T, rotations["Head"][..., 2] @ _Z_UP_FROM_Y_UP.T


def find_glitches(joints: Array) -> Array:
    """Return whether each frame (T,) of `joints` (T, J, 3) is within two frames of a discontinuity."""
    is_discontinuous = compute_norm(np.diff(joints, 2, axis=0)).max(1) > MAX_SECOND_DIFFERENCE_M
    return binary_dilation(np.pad(is_discontinuous, 1), iterations=2)


def pack_clips(cmu_directory: Path, output_directory: Path) -> None:
    """Write every clip of at least MIN_FRAME_COUNT frames to `output_directory`/cmu_mocap.npz."""
    index = (cmu_directory / "cmu-mocap-index-text.txt").read_text(errors="replace")
    descriptions = dict(re.findall(r"^(\d+_\d+)\t(.*)$", index, re.MULTILINE))
    clips = {path.stem: read_bvh(path) for path in sorted(cmu_directory.glob("data/*/*.bvh"))}
    clips = {name: clip for name, clip in clips.items() if len(clip[0]) >= MIN_FRAME_COUNT}
    clip_joints, head_axes = zip(*clips.values(), strict=True)
    joints = np.concatenate(clip_joints, dtype=np.float32)
    output_directory.mkdir(parents=True, exist_ok=True)
    np.savez(
        output_directory / "cmu_mocap.npz",
        joint_names=list(_BVH_JOINT_NAMES),
        root=joints[:, 0],
        joints_rel=(joints - joints[:, :1]).astype(np.float16),
        head_forward=np.concatenate(head_axes).astype(np.float16),
        glitch=np.concatenate([find_glitches(clip) for clip in clip_joints]),
        clip_start=np.cumsum([0, *map(len, clip_joints)]),
        clip_id=list(clips),
        subject=[str(int(name.partition("_")[0])) for name in clips],
        description=[descriptions.get(name, "") for name in clips],
    )
    print(f"Packed {len(clips)} clips with {len(joints)} frames.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmu_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    pack_clips(arguments.cmu_directory, arguments.output_directory)
