# A request for one simulator step. Step 0 starts the episode.
uint64 episode
uint32 step

uint8 action    # from step 1 on: an index into the domain's actions

string novelty  # at step 0: the novelty's name; empty for the base level
uint64 level    # at step 0: the index of the level of that novelty
uint64 seed     # at step 0: seeds the episode
