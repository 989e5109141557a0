# An action that was taken, the relations that held before it, and whether it failed.
# Relations are given as the names of their values; an empty name means no value.
string[] own      # one value for each state variable of the agent
string[] objects  # for each object in turn, one value for each relation of the vocabulary
uint8 action
bool failed
