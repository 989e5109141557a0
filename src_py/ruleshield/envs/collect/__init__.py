"""The game of Badreddine and Spranger: collect some shapes, and avoid others."""
