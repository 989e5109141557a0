# An input event of the velocity shield.
int64 time       # nanoseconds on the node's clock
int64 steady     # nanoseconds on the steady clock
string kind      # message, command, tick, rules, halt or resume
string name      # a message's topic, a stamped command's frame, or the cause of a halt or resume
uint32 checksum  # of the message fields that the shield reads, or the version of the rules
string detail    # the detail of a halt, or a stamped command's stamp, in nanoseconds
