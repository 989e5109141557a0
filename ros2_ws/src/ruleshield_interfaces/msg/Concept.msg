# A group of similar sub-graphs, and its definition.
string name
LabelledGraph[] examples
uint32[] counts    # how often each example was discovered
string definition  # Prolog clauses
bool temporal      # it spans several steps
bool kept          # the agent uses it; otherwise it is a candidate
bool induced       # the definition was induced; otherwise it has one clause for each example
