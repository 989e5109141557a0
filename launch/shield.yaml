# The settings that most robots change. Use a copy as
#   ros2 launch ruleshield shield.launch.py config:=FILE
#   ros2 run ruleshield_nodes shield --ros-args --params-file FILE
# `ros2 launch ruleshield shield.launch.py --show-args` lists them all.
/**:
  ros__parameters:
    base_frame: base_link

    # Set one of these, in metres. With neither, a radius of 0.3 is assumed.
    # radius: 0.25
    # footprint: [0.3, 0.2, -0.3, 0.2, -0.3, -0.2, 0.3, -0.2]

    braking: 0.5  # m/s², when fully loaded and on the worst floor
    command_latency: 0.2  # seconds until the base acts on a command
    # no_echo: "0"  # what the lidar reports for no echo, if not inf; 0 on a TurtleBot3
    sensor_timeout: 1.0
    command_timeout: 1.0

    # true for TwistStamped, false for Twist; auto takes the type from the topic's other nodes.
    stamped_in: auto
    stamped_out: auto
    output: cmd_vel
    topics:
      command: cmd_vel_raw
      scans: [scan]  # with no lidar, [""]; then list clouds or ranges
      odometry: odom
      failures: [bump]
