"""One module for each node executable, with ``create_node`` and ``main``."""
