# The velocity shield's latest decision and its cause.
builtin_interfaces/Time stamp
geometry_msgs/Twist input   # the latest command
geometry_msgs/Twist output  # the nearest allowed one; in report-only mode, it was not sent
string cause                # empty if nothing is changed; else rule, blind, stale_sensor, ...
string detail               # a description of the cause
string rule                 # for the cause "rule": its text,
string object_class         # the class of the matched object, if any,
float64 object_x            # and that object's nearest point, in the base frame
float64 object_y
float64 seconds_changed     # for how long commands have been changed for this cause
uint32 rule_version         # a checksum of the active rules; 0 if there are none
bool report_only
uint32 failures             # the failure count since the node started
bool learning               # a failure is pending, or rule_induction has not yet responded
