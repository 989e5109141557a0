"""Subdue: discovery of the subgraphs that best compress a labelled graph."""
