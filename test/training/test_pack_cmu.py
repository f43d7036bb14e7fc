import numpy as np
import pytest

from training.pack_cmu import FRAME_STEP, METERS_PER_UNIT, find_glitches, read_bvh

ROTATIONS = "Zrotation Yrotation Xrotation"


def format_chain(names, offset):
    """Return nested BVH joints, each at `offset` from its parent."""
    if not names:
        return f"End Site\n{{\nOFFSET {offset}\n}}\n"
    return f"JOINT {names[0]}\n{{\nOFFSET {offset}\nCHANNELS 3 {ROTATIONS}\n{format_chain(names[1:], offset)}}}\n"


def test_bvh_is_read_in_meters_with_z_up_and_its_thorax_restored(tmp_path):
    upper_body = format_chain(["Head"], "0 1 0")
    legs = ""
    for side, sign in (("Left", ""), ("Right", "-")):
        upper_body += format_chain([side + name for name in ("Arm", "ForeArm", "Hand")], f"{sign}1 0 0")
        legs += format_chain([side + name for name in ("UpLeg", "Leg", "Foot", "ToeBase")], "0 -1 0")
    spine = f"JOINT Spine1\n{{\nOFFSET 0 2 0\nCHANNELS 3 {ROTATIONS}\n{upper_body}}}\n"
    root = f"ROOT Hips\n{{\nOFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition {ROTATIONS}\n{spine}{legs}}}\n"
    channels = np.zeros((1 + 2 * FRAME_STEP, 3 + 3 * root.count("CHANNELS")))
    channels[1:, 1] = 4
    channels[1:, 4] = 90  # The root turns to its left.
    rows = "\n".join(" ".join(map(str, row)) for row in channels)
    path = tmp_path / "01_01.bvh"
    path.write_text(f"HIERARCHY\n{root}MOTION\nFrames: {len(channels)}\nFrame Time: .0083333\n{rows}\n")

    joints, head_axes = read_bvh(path)
    assert head_axes == pytest.approx(np.array([[0, 1, 0]] * 2))
    pelvis, head_end, left_hip, *_, left_wrist = joints[0, :9] / METERS_PER_UNIT
    assert np.array([pelvis, head_end, left_hip, left_wrist]) == pytest.approx(
        np.array([[0, 0, 4], [0, 0, 10], [0, 0, 3], [-3, 0, 8]])
    )


def test_only_frames_near_a_discontinuity_are_glitches():
    joints = np.linspace(0, 3, 20)[:, None, None] * np.ones((2, 3))
    joints[10:, 1, 2] += 0.5
    assert np.flatnonzero(find_glitches(joints)).tolist() == list(range(7, 13))
