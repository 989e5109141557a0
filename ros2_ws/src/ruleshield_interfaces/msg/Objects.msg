# Detected objects, relative to the agent. x points east and y north, in the domain's units.
# Each array has an entry for each object, as in sensor_msgs/JointState.
string[] kind
float64[] x
float64[] y
float64[] half_width
float64[] half_height
float64[] vx
float64[] vy
