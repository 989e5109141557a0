# Rules, and the step after which they take effect.
uint64 episode
uint32 step
uint64 version
string text     # a whole rule file
bool[] settled  # for each rule, pinned ones first: whether it is frozen, so that learning does not derive it again
