# A directed graph. Edge i leads from vertex sources[i] to vertex targets[i].
string[] vertices  # the label of each
uint32[] sources
uint32[] targets
string[] edges     # the label of each
