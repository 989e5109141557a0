# A request to discover concepts. The response is the Concepts with the same episode and step.
Concepts known
LabelledGraph[] situations  # the latest situations, in order
string[] actions            # the action before each situation; empty at the start of an episode
uint32 fresh                # how many of the last situations are new since the last request
bool demanded               # use the last step as an example, regardless of its frequency
