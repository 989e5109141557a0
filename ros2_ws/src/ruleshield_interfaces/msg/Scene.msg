# The output of a detector.
Objects objects
float64 x            # the agent's position in the world frame
float64 y
float64 half_width   # the agent's extent
float64 half_height
float64[] own        # the agent's state variables, in the vocabulary's order
bool helpless        # the detector predicts that no action can avoid a failure
