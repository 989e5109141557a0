# With the messages that the journal refers to and the ShieldConfig, these replay a run exactly.
uint64 sequence         # from 0, with no gaps
JournalEntry[] journal  # every event since the previous message, in order
bool decided            # the last entry produced the decision in `state`
ShieldState state       # if the last entry is a command, `state.input` is that command
