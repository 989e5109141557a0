# The output of perception for the Observation with the same episode and step.
uint64 episode
uint32 step
Scene scene
float32[] features  # the policy's input, flattened
uint8[] octets      # instead of features, for an input of uint8, such as stacked frames
uint32[] shape      # the input's shape
Outcome outcome
