# People as obstacles. Merge this into your Nav2 parameters, and put "people_layer" in the costmap's `plugins`,
# before the inflation layer. It is a separate layer, so that its raytracing clears no other sensor's obstacles.
#
# Set both `sensor_frame`s to your robot's base frame: Nav2 ignores a cloud whose origin is outside the costmap, as a
# fixed camera usually is. Despite its name, `expected_update_rate` is a timeout in seconds. After it the costmap is no
# longer current, so the robot does not drive on while the pipeline is dead or the camera is blind.
local_costmap:
  local_costmap:
    ros__parameters:
      people_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        combination_method: 1
        max_obstacle_height: 2.5
        observation_sources: people swept
        people:
          topic: /hierpose/cloud
          data_type: PointCloud2
          sensor_frame: base_link
          expected_update_rate: 1.0
          marking: true
          clearing: false
          max_obstacle_height: 2.5
          obstacle_max_range: 10.0
        swept:
          topic: /hierpose/clearing_cloud
          data_type: PointCloud2
          sensor_frame: base_link
          marking: false
          clearing: true
          min_obstacle_height: -200.0
          max_obstacle_height: 200.0
          raytrace_max_range: 12.0
