"""The ``ruleshield`` command."""
