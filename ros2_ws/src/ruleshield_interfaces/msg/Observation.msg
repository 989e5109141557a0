# The simulator's response to the Action with the same episode and step.
uint64 episode
uint32 step
float64[] data  # the observation, flattened by gymnasium.spaces.flatten
uint8[] octets  # instead of data, for an observation that is all uint8, such as an image
Outcome outcome
