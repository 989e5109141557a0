"""Environments with their detectors and failure criteria, and the domain registry."""
