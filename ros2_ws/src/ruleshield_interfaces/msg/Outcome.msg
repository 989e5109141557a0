# The result of a step.
float64 reward
bool terminated  # the episode has ended
bool truncated   # the episode has reached its time limit
bool failed      # the domain marks the step as a failure
bool succeeded   # the goal was reached
uint64 illegal_actions  # bit i is set if the environment masks action i in the next step
