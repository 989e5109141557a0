# The velocity shield's settings, and the rules that have just become active.
string[] keys    # dotted
string[] values  # as text; topics by their full names
uint32 rule_version
string rules     # a whole rule file; empty if there are none
