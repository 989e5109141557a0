"""Components of the ``shield`` node."""
