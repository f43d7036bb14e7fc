"""Keeps the clothing descriptors of a rig comparable."""

import logging
from dataclasses import replace

import numpy as np

from hierpose_ros.records import People3D

logger = logging.getLogger(__name__)


class ClothingFilter:
    """Removes the descriptors whose length, and so whose `pose2d.clothing`, differs from the first one received."""

    def __init__(self) -> None:
        self.faults: dict[str, str] = {}
        """A diagnostic message for each camera whose descriptors are removed, by camera name."""
        self._length = 0
        self._reference_name = ""

    def filter_view(self, people: People3D) -> People3D:
        """Return one camera's `people`, without descriptors if they are of another kind."""
        [view] = people.views
        name = people.camera_name
        length = max((len(person.clothing) for person in view.people.people), default=0)
        if not length:
            return people
        if not self._length:
            self._length = length
            self._reference_name = name
        if length == self._length:
            self.faults.pop(name, None)
            return people
        if name not in self.faults:
            self.faults[name] = (
                f"The clothing descriptors of {name} are ignored: they have {length} values, and the first ones, from "
                f"{self._reference_name}, had {self._length}. Use the same pose2d.clothing for every camera."
            )
            logger.warning("%s", self.faults[name])
        people_2d = tuple(replace(person, clothing=np.zeros(0)) for person in view.people.people)
        return replace(people, views=(replace(view, people=replace(view.people, people=people_2d)),))
