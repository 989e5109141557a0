# Concepts in the order of their discovery, and the step after which they take effect.
uint64 episode
uint32 step
Concept[] concepts
