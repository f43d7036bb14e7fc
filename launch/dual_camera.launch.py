"""Two or more fixed cameras, to tracked 3D skeletons on /hierpose/people."""

from dataclasses import replace

from hierpose_ros.errors import HierposeError
from hierpose_ros.nodes.bringup import launching, wiring

SETTINGS = {"floor": ("ground.floor", "The floor is z = this in the calibration's world. Unset, feet show it.")}
ARGUMENTS = {
    "images": ("", "NAME=TOPIC for each camera, with commas. By default, NAME/image for all in the calibration."),
    "cameras": ("all", "The cameras whose nodes run on this computer, with commas; or none."),
    "fusion": ("true", "false: fusion and the pictures run on another computer."),
}


def parts(given):
    pairs = [each.strip().partition("=") for each in given["images"].split(",") if each.strip()]
    if not all(name and topic for name, _, topic in pairs):
        raise HierposeError(f"images:={given['images']} is not NAME=TOPIC,NAME=TOPIC.")
    images = {name: "/" + topic.lstrip("/") for name, _, topic in pairs} or dict.fromkeys(
        launching.camera_names(given), ""
    )
    chosen = [name.strip() for name in given["cameras"].split(",")]
    here = {"all": list(images), "none": []}.get(given["cameras"], chosen)
    if unknown := [name for name in here if name not in images]:
        raise HierposeError(f"cameras:= names {', '.join(unknown)}, but the rig's are {', '.join(images)}.")
    fusion = launching.is_true(given["fusion"])
    found = wiring.build_rig_specs(images, here, with_fusion=fusion, with_player=bool(given["source"]) and fusion)
    if pairs and given["source"] and fusion:
        found[-1] = replace(found[-1], parameters={**found[-1].parameters, "input.topic": given["images"]})
    return found


def generate_launch_description():
    return launching.describe("dual_camera", "world", SETTINGS, ARGUMENTS, parts)
