"""Detectors that convert an observation to a Scene without user code."""
