"""Synchronizes images with their people, and crops each person. Remap `image` to your camera's topic."""

import rclpy
from cv_bridge import CvBridge
from message_filters import Subscriber, TimeSynchronizer
from sensor_msgs.msg import Image

from hierpose_ros.msg import PoseArray3D


def crop_people(image_message, people_message):
    image = CvBridge().imgmsg_to_cv2(image_message)
    for person in people_message.people:
        for camera_box in person.boxes:
            x1, y1, x2, y2 = camera_box.box.astype(int)
            print(f"person {person.id}: crop shape {image[y1:y2, x1:x2].shape}", flush=True)


rclpy.init()
node = rclpy.create_node("crop_people", namespace="hierpose")
subscribers = [Subscriber(node, Image, "image"), Subscriber(node, PoseArray3D, "people")]
TimeSynchronizer(subscribers, queue_size=30).registerCallback(crop_people)
rclpy.spin(node)
