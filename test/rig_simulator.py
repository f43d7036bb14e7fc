"""Runs fusion on synthetic keypoints of known bodies, seen by a rig of fixed cameras."""

from dataclasses import replace

import numpy as np
from scenes import make_camera_ring, make_circular_walker, make_named_camera, project_keypoints

from hierpose_ros.body.skeleton import LIMB_JOINTS
from hierpose_ros.config import Settings
from hierpose_ros.fusion.stage import FusionStage
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.records import Frame
from hierpose_ros.utils.arrays import compute_norm
from hierpose_ros.utils.stamps import to_nanoseconds

FPS = 20
CAMERA_PAIR = make_camera_ring(0, 100)
START_TIME_S = 1.0


class RigSimulator:
    """`poses` is the calibration, by camera name. A setting's keyword has `__` in place of the dot."""

    def __init__(self, poses=CAMERA_PAIR, **settings):
        settings = Settings.from_flat({name.replace("__", "."): value for name, value in settings.items()})
        self.fusion = FusionStage(settings, dict.fromkeys(poses, 0))
        self.faults_by_frame = []
        self._poses = poses
        self._pipelines = {name: MonocularPipeline(settings) for name in poses}
        self._rng = np.random.default_rng(0)

    def lift_view(self, name, time_s, keypoints, clothing=None):
        """Return one camera's input to fusion. Every person gets the descriptor `clothing`, if there is one."""
        camera = make_named_camera(name)
        transforms = (StampedTransform("world", camera.frame, self._poses[name]),)
        frame = Frame(to_nanoseconds(START_TIME_S + time_s), camera, None, keypoints, transforms)
        people_2d = self._pipelines[name].process_2d(frame)
        if clothing is not None:
            people = tuple(replace(person, clothing=clothing) for person in people_2d.people)
            people_2d = replace(people_2d, people=people)
        return self._pipelines[name].process_3d([frame], [people_2d]).people

    def run(self, bodies_at, duration_s, edit_keypoints=None, *, delays_s=None, true_pose_at=None, clothing_at=None):
        """Return the fused result of each frame, for the world joints `bodies_at(time_s)`.

        `edit_keypoints(name, time_s, keypoints)` returns modified keypoints, or None to drop the view. `delays_s` is
        how much earlier each named camera captures. `true_pose_at(name, time_s)` is the pose that it really has.
        """
        results = []
        for frame_index in range(round(duration_s * FPS)):
            time_s = frame_index / FPS
            clothing = clothing_at(time_s) if clothing_at else None
            views = []
            for name, calibrated_pose in self._poses.items():
                capture_time_s = time_s - (delays_s or {}).get(name, 0)
                pose = true_pose_at(name, time_s) if true_pose_at else calibrated_pose
                keypoints = project_keypoints(bodies_at(capture_time_s), pose, noise=1.0, rng=self._rng)
                if edit_keypoints:
                    keypoints = edit_keypoints(name, time_s, keypoints)
                if keypoints is not None:
                    views.append(self.lift_view(name, capture_time_s, keypoints, clothing))
            results.append(self.fusion.fuse_views(to_nanoseconds(START_TIME_S + time_s), views))
            self.faults_by_frame.append(set(self.fusion.camera_monitor.faults))
        return results


def make_lone_walker(time_s):
    """Return a scene with one person, who walks around the origin."""
    return [make_circular_walker(time_s)]


def get_frame_at(frames, time_s):
    return frames[round(time_s * FPS)]


def get_published_ids(results):
    return {person.id for result in results for person in result.people}


def compute_joint_errors(results, body_at, start_s=1.0):
    """Return the mean limb joint error of the person nearest to `body_at(time_s)`, in each frame from `start_s`."""
    errors = []
    for frame_index in range(round(start_s * FPS), len(results)):
        body = body_at(frame_index / FPS)
        people = results[frame_index].people
        errors.append(min(compute_norm(person.joints - body)[LIMB_JOINTS].mean() for person in people))
    return np.array(errors)
