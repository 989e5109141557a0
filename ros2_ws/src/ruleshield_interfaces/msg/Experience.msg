# A request to revise the rules. The response is the RuleSet with the same episode and step.
uint64 id           # increments with each request; a retransmission keeps its id
RuleSet rules       # the active rules
bool fresh          # discard all earlier examples
Example[] examples  # the examples since the previous request
