"""Execution of nodes and graphs, and the communication that nodes share."""
