"""The last stage of a fixed rig: fuses each camera's people into one set of tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from hierpose_ros.body.skeleton import LIMB_JOINTS, LIMBS
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.fusion.association import associate_observations, compute_affinities
from hierpose_ros.fusion.camera_consistency import CameraConsistencyMonitor
from hierpose_ros.fusion.clothing_filter import ClothingFilter
from hierpose_ros.fusion.costs import INFEASIBLE_COST, compute_pair_costs, compute_track_costs
from hierpose_ros.fusion.floor import FloorEstimator
from hierpose_ros.fusion.observations import MAX_FRAGMENT_JOINTS, MAX_VIEW_AGE_S, collect_observations
from hierpose_ros.fusion.output import build_people, find_publishable_tracks, parse_region
from hierpose_ros.fusion.scale_estimation import update_range_scales
from hierpose_ros.fusion.track import compute_identity_costs
from hierpose_ros.fusion.track_manager import ScoredObservations, TrackManager
from hierpose_ros.records import People3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import StampValidator, to_seconds


class FusionStage:
    """A multi-view 3D tracker. Each step takes the views that have arrived since the previous one, from any cameras.

    `time_offsets_ns` lists the cameras by name, in order, with the offset from each one's stamps to the rig's clock.
    """

    def __init__(self, settings: Settings, time_offsets_ns: Mapping[str, int], *, first_id: int = 0) -> None:
        self.time_offsets_ns = time_offsets_ns
        self._settings = settings
        self._camera_names = list(time_offsets_ns)
        self._region = parse_region(settings.fusion.region)
        self._new_ids = count(first_id)
        self._stamp_validator = StampValidator()
        self.reset()

    def reset(self) -> None:
        """Discard all tracks and estimates. Ids are not reused."""
        self.camera_monitor = CameraConsistencyMonitor(self._camera_names)
        self.clothing_filter = ClothingFilter()
        self._track_manager = TrackManager(self._settings, len(self._camera_names), self._new_ids)
        self._floor = FloorEstimator(is_given=self._settings.ground.floor is not None)
        self._range_scales = np.ones(len(self._camera_names))
        """The factor that corrects each camera's monocular ranges for an error in its floor or its assumed stature."""
        self._latest_views: dict[str, People3D] = {}
        self._previous_stamp: int | None = None

    def fuse_views(self, stamp: int, views: Sequence[People3D]) -> People3D | None:
        """Return the fused people at `stamp`, or None if it is out of order or no camera has a recent view."""
        if not self._stamp_validator.accept_stamp(stamp, self.reset):
            return None
        interval_s = 0.0 if self._previous_stamp is None else to_seconds(stamp - self._previous_stamp)
        self._previous_stamp = stamp
        is_first_step = not self._latest_views
        manager = self._track_manager

        views = self._accept_views(stamp, views)
        self.camera_monitor.update_faults(views)
        live_cameras = self._get_live_cameras(stamp)
        pending_cameras = live_cameras - {view.camera_name for view in views}
        manager.predict_tracks(to_seconds(stamp), interval_s, self._floor.up, self._get_boxes(views), pending_cameras)
        accept_single_view = is_first_step or len(live_cameras - self.camera_monitor.faults.keys()) < 2

        if scored := self._score_observations(stamp, views):
            groups = associate_observations(scored.affinities, scored.camera_indices, len(self._camera_names))
            manager.update_tracks(scored, groups, accept_single_view=accept_single_view)
            update_range_scales(manager.states, self._range_scales, interval_s)
            manager.assign_ids(find_publishable_tracks(manager.states, self._floor.up, self._region))
        manager.remove_tracks()
        self._floor.update_plane(views, manager.states, interval_s)
        return self._build_result(stamp, live_cameras) if live_cameras else None

    def _accept_views(self, stamp: int, views: Sequence[People3D]) -> list[People3D]:
        """Convert `views` to the rig's clock. Store and return those within MAX_VIEW_AGE_S of `stamp`."""
        views = [replace(view, stamp=view.stamp + self.time_offsets_ns[view.camera_name]) for view in views]
        views = [view for view in views if abs(to_seconds(stamp - view.stamp)) < MAX_VIEW_AGE_S]
        if len(frame_ids := {view.frame_id for view in views}) > 1:
            raise HierposeError(
                f"The cameras are in different world frames: {' and '.join(sorted(frame_ids))}. "
                "Publish a transform between those frames on TF."
            )
        views = [self.clothing_filter.filter_view(view) for view in views]
        self._latest_views |= {view.camera_name: view for view in views}
        return views

    def _get_live_cameras(self, stamp: int) -> set[str]:
        return {name for name, view in self._latest_views.items() if to_seconds(stamp - view.stamp) < MAX_VIEW_AGE_S}

    def _get_boxes(self, views: Sequence[People3D]) -> dict[tuple[str, int], Array]:
        """Return the observed people's boxes by camera name and per-camera id, except those of faulty cameras."""
        return {
            (name, person.id): person.boxes[name]
            for view in views
            if (name := view.camera_name) not in self.camera_monitor.faults
            for person in view.people
            if person.observed and name in person.boxes
        }

    def _score_observations(self, stamp: int, views: Sequence[People3D]) -> ScoredObservations | None:
        """Compute the association costs, and make faulty cameras' observations infeasible.

        Return None if `views` has no observation.
        """
        view_cameras = np.array([self._camera_names.index(view.camera_name) for view in views], int)
        observations, sources = collect_observations(views, stamp, self._range_scales[view_cameras])
        if not sources:
            return None
        states = self._track_manager.states
        camera_indices = view_cameras[observations.view_indices]
        pair_costs = compute_pair_costs(observations)
        track_costs = compute_track_costs(states, observations)

        monitor = self.camera_monitor
        is_in_conflict = np.array(
            [monitor.is_in_conflict(source.camera_name, source.person_2d.id) for source in sources]
        )
        joint_counts = (observations.ray_weights[:, LIMB_JOINTS] > 0).sum(1)
        track_costs += compute_identity_costs(self._track_manager.tracks, sources, joint_counts <= MAX_FRAGMENT_JOINTS)
        if monitor.faults:
            is_faulty = np.array([source.camera_name in monitor.faults for source in sources])
            track_costs[:, is_faulty] = pair_costs[:, is_faulty] = pair_costs[is_faulty] = INFEASIBLE_COST
            joint_counts[is_faulty] = 0

        return ScoredObservations(
            observations=observations,
            sources=sources,
            camera_indices=camera_indices,
            completeness=joint_counts / LIMBS.size,
            affinities=compute_affinities(track_costs, pair_costs),
            is_in_conflict=is_in_conflict,
        )

    def _build_result(self, stamp: int, live_cameras: set[str]) -> People3D:
        latest = [self._latest_views[name] for name in self._camera_names if name in live_cameras]
        views = tuple(people.views[0] for people in latest)
        manager = self._track_manager
        people = build_people(manager.tracks, manager.states, views, self._floor.up, self._region)
        people = self.camera_monitor.inflate_covariances(people)
        return People3D(stamp, latest[0].frame_id, people, views, self._floor.plane)
