"""The `overlay` node: image, people -> overlay. A rig's cameras are tiled."""

from collections import defaultdict
from functools import partial
from typing import override

from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import image_to_msg
from hierpose_ros.messages.image_decoding import ImageDecoder
from hierpose_ros.messages.people_messages import people_3d_from_msg
from hierpose_ros.messages.typestore import Message
from hierpose_ros.nodes.common.base import LIVE_QUEUE_DEPTH, GraphNode, SerializedPublisher
from hierpose_ros.nodes.common.subscriptions import EncodedImage, QosMatchingSubscription, resolve_camera_topics
from hierpose_ros.nodes.common.synchronizer import MessageCache
from hierpose_ros.records import People3D, View
from hierpose_ros.utils.arrays import Array
from hierpose_ros.viz.overlay import render_overlay, render_overlay_grid

MAX_CACHED_IMAGES = 20
"""Per camera. This bounds how many frames the people may lag behind the images."""
GRID_HEIGHT_PX = 720


class OverlayNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("overlay")
        self._overlay_publisher = SerializedPublisher(self, topics.OVERLAY)
        camera_names = self.settings.graph.cameras or ("",)
        self._image_caches = {name: MessageCache[EncodedImage](MAX_CACHED_IMAGES) for name in camera_names}
        self._decoders: dict[str, ImageDecoder] = defaultdict(ImageDecoder)
        self._synchronizer = self.create_synchronizer(self._publish_overlay, is_complete=self._is_complete)
        self._image_subscriptions = [
            QosMatchingSubscription.for_images(
                self, resolve_camera_topics(self, name)[0], partial(self._handle_image, name), LIVE_QUEUE_DEPTH
            )
            for name in camera_names
        ]
        self._set_images_enabled(False)
        self.subscribe_on_demand(topics.PEOPLE, self._handle_people, self._overlay_publisher, self._set_images_enabled)

    @override
    def get_idle_reason(self) -> str:
        return self.describe_missing_input(topics.PEOPLE.name)

    def _set_images_enabled(self, is_enabled: bool) -> None:
        for subscription in self._image_subscriptions:
            subscription.set_enabled(is_enabled)

    def _handle_image(self, camera_name: str, message: Message) -> None:
        self._synchronizer.add_to_cache(self._image_caches[camera_name], EncodedImage(message))

    def _handle_people(self, message: Message) -> None:
        people = people_3d_from_msg(message)
        self._synchronizer.add_record(people)
        self.count_output(people.stamp)

    def _get_image_cache(self, view: View) -> MessageCache[EncodedImage]:
        return self._image_caches.get(view.people.camera.name) or next(iter(self._image_caches.values()))

    def _is_complete(self, people: People3D) -> bool:
        return self._get_image_cache(people.views[0]).covers_stamp(people.views[0].people.stamp)

    def _publish_overlay(self, people: People3D) -> None:
        images = {view.people.camera.name: self._decode_image(view) for view in people.views}
        if all(image is None for image in images.values()):
            return
        camera = people.views[0].people.camera
        if len(self._image_caches) == 1:
            canvas = render_overlay(images[camera.name], people, people.views[0], (camera.width, camera.height))
        else:
            canvas = render_overlay_grid(dict.fromkeys(self._image_caches) | images, people, GRID_HEIGHT_PX)
        self._overlay_publisher.publish(image_to_msg(canvas, people.stamp, camera.frame))

    def _decode_image(self, view: View) -> Array | None:
        """Return the image with exactly the view's stamp, or None if it is not cached."""
        image = self._get_image_cache(view).find_nearest(view.people.stamp)
        if image is None or image.stamp != view.people.stamp:
            return None
        return self._decoders[view.people.camera.name].decode_image(image.message)
