"""Print the position and stature of everyone in a video.

Usage: python track_video.py VIDEO HORIZONTAL_FOV_DEGREES
"""

import sys

from hierpose_ros.api import track

video_path, fov_deg = sys.argv[1:]
for people in track(video_path, settings={"input.fov": fov_deg}):
    for person in people.people:
        x, y, _ = person.position
        print(f"{people.stamp / 1e9:.2f} s: person {person.id} at ({x:.1f}, {y:.1f}) m, {person.height:.2f} m tall")
