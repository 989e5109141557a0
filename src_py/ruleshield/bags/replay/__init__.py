"""Conversion of a bag's messages to the events of the velocity shield."""
